"""The Harbor exporter: a directory for each task, and one for the image that they share."""

import hashlib
import importlib.metadata
import json
import re
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

import jinja2

import pd_gym
from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError
from pd_gym.families.registry import get_family_class
from pd_gym.grading.grader import Grader
from pd_gym.policies.baselines.oracle import generate_edit_calls
from pd_gym.policies.baselines.scripted import SUBMIT_ACTION
from pd_gym.spec import catalog
from pd_gym.spec.task import Task
from pd_gym.spec.verdict import Reward
from pd_gym.sync_engine import get_default_engine

_TEMPLATE_DIRECTORY = Path(__file__).parent
_TASK_ID_PATTERN = re.compile(r"[a-z0-9][\w-]*(\.[\w-]+)+", re.ASCII)
_IMAGE_NAME_PATTERN = re.compile(r"[a-z0-9][\w./:-]*", re.ASCII)
_EXCLUDED_NAMES = ("__pycache__", "node_modules", ".git")
_TEMPLATE_VARIABLES = {
    "socket": "/run/pd-gym/mcp.sock",
    "result": "/run/episode/result.jsonl",
    # bubblewrap makes user namespaces and mounts /proc, which Docker's defaults forbid.
    "security": ("seccomp=unconfined", "apparmor=unconfined", "systempaths=unconfined"),
}


def write_harbor_dataset(
    tasks: Sequence[Task],
    settings: Settings,
    output_directory: Path,
    image: str = "",
    online: bool = False,
) -> None:
    """Write `output_directory` atomically."""
    settings = settings.resolve_reward()
    if image and not _IMAGE_NAME_PATTERN.fullmatch(image):
        raise UserError(f"--image {image!r} is not a valid image name")
    if output_directory.exists() and (
        not output_directory.is_dir() or any(output_directory.iterdir())
    ):
        raise UserError(f"--out {output_directory} is not an empty directory")
    for task in tasks:
        if not _TASK_ID_PATTERN.fullmatch(task.id):
            raise UserError(f"task id {task.id!r} is not a valid Harbor task name")
    output_directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(
        prefix=".export-", dir=output_directory.parent
    ) as temp_directory:
        staging_directory = Path(temp_directory, "tasks")
        image = _write_image(tasks, settings, staging_directory / "image", image)
        for task in tasks:
            _write_task(
                _create_grader(task, settings), settings, staging_directory / task.id, image, online
            )
        staging_directory.replace(output_directory.resolve())


def _create_grader(task: Task, settings: Settings) -> Grader:
    return get_default_engine().get_grader(task, settings.sandbox)


def _write_task(
    grader: Grader, settings: Settings, directory: Path, image: str, online: bool
) -> None:
    task = grader.task
    steps = settings.max_steps or get_family_class(task.family).get_default_max_steps(task)
    _render_templates("task", directory, task=task, steps=steps, image=image, online=online)
    gold_calls = [*generate_edit_calls(grader.initial_files, grader.gold_files), SUBMIT_ACTION]
    lines = [f"{call['name']} {json.dumps(call['arguments'])}\n" for call in gold_calls]
    (directory / "solution" / "calls.txt").write_text("".join(lines))


def _write_image(tasks: Sequence[Task], settings: Settings, directory: Path, name: str) -> str:
    """Write the build context: this copy of pd_gym, the apps and the reward. Return the tag."""
    # Installing a user's app may write its pins and its source, so that comes first.
    graders = {
        app: _create_grader(task, settings)
        for app, task in {task.app: task for task in tasks}.items()
    }
    files, ignore = directory / "files", shutil.ignore_patterns(*_EXCLUDED_NAMES)
    ignore_code_data = shutil.ignore_patterns(*_EXCLUDED_NAMES, "data")
    shutil.copytree(Path(pd_gym.__file__).parent, files / "pd_gym", ignore=ignore_code_data)
    for app in graders:
        shutil.copytree(catalog.get_task_source(app).directory, files / "envs" / app, True, ignore)
    (files / "reward.toml").write_text(_format_reward(settings.load_reward()))
    (directory / "requirements.txt").write_text(
        "".join(f"{line}\n" for line in _list_requirements())
    )
    name = name or f"pd-gym:{_hash_directory(directory)}"
    packages = {
        package for grader in graders.values() for package in grader.workspace_spec.system_packages
    }
    _render_templates("image", directory, image=name, packages=sorted(packages))
    return name


def _format_reward(reward: Reward) -> str:
    """Return `reward` as a TOML preset."""
    fields = reward.model_dump(exclude={"about"})
    return "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())


def _list_requirements() -> list[str]:
    requirements = (line.partition(";") for line in importlib.metadata.requires("pd-gym") or ())
    return [
        requirement
        for requirement, _, marker in requirements
        if not marker or re.search(r"\bmcp\b", marker)
    ]


def _hash_directory(directory: Path) -> str:
    digest = hashlib.sha256()
    for path in sorted(path for path in directory.rglob("*") if path.is_file()):
        digest.update(
            bytes(path.relative_to(directory)) + hashlib.sha256(path.read_bytes()).digest()
        )
    return digest.hexdigest()[:12]


_jinja_environment = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_TEMPLATE_DIRECTORY),
    undefined=jinja2.StrictUndefined,
    keep_trailing_newline=True,
    trim_blocks=True,
)


def _render_templates(template: str, directory: Path, **values: object) -> None:
    for name in _jinja_environment.list_templates(
        filter_func=lambda name: name.startswith(f"{template}/")
    ):
        if "__pycache__" not in name:
            path = directory / name.removeprefix(f"{template}/").removesuffix(".jinja")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(
                _jinja_environment.get_template(name)
                .render(**_TEMPLATE_VARIABLES, **values)
                .encode()
            )
            path.chmod(0o755 if path.suffix == ".sh" else 0o644)
