"""A shopping list whose traces are recorded in each test run, with masks defined here.

add -> tick -> raise -> remove is its longest lineage. export follows add;
suggest and help are roots.
"""

import os
import shutil
from pathlib import Path

import filelock
import pytest

from pd_gym.masking.spans import compute_sha256
from pd_gym.replay.grade import RepairGrader
from pd_gym.runtime.install.installer import install_app
from pd_gym.spec import catalog, serialization
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import FileCut, Mask, Span, Task, TaskList
from pd_gym.spec.trace import RouteScript
from tests.engine_support import create_recorder, get_grader, run_coroutine

MASKED_LINES = {
    "add": 'items.append({"name": name, "note": note, "bought": False})',
    "tick": 'items[at]["bought"] = not items[at]["bought"]',
    "remove": "items.pop(at)",
}
"""The line of server.py that each mask removes."""
TARGETS_BY_TASK = {
    "pantry.add": ("add",),
    "pantry.tick": ("tick",),
    "pantry.remove": ("remove",),
    "pantry.all": ("add", "tick", "remove"),
}


@pytest.fixture(scope="session")
def pantry_directory(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """The app's directory. The workers of one pytest run share it, so no test may write to it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root
    directory = root / "shared-apps" / "pantry"
    with filelock.FileLock(root / "pantry.lock"):
        if not (directory / "tasks.json").exists():
            _create_pantry(directory)
    return directory


def _create_pantry(directory: Path) -> None:
    shutil.copytree(Path(__file__).parent / "apps" / "pantry", directory)
    app = catalog.App(directory)
    recorder = create_recorder(install_app(app))
    for route in serialization.load_model(RouteScript, directory / "script.toml").trace:
        app.traces[route.name] = trace = run_coroutine(recorder.record_trace(route, "script"))
        serialization.save_model(trace, directory / "traces" / f"{route.name}.json")
    server = recorder.installed_app.source["server.py"]
    for name, line in MASKED_LINES.items():
        start = server.rindex(line.encode())
        span = Span(start=start, end=start + len(line), stub="pass")
        cut = FileCut(file="server.py", sha256=compute_sha256(server), spans=(span,))
        mask = Mask(trace=name, scope="logic", lines=1, cuts=(cut,))
        serialization.save_model(mask, directory / "masks" / f"{name}.json")
    tasks = [
        Task(
            id=name,
            app="pantry",
            kind="atomic" if len(targets) == 1 else "cumulative",
            scope="logic",
            lineage=tuple(trace.name for trace in app.get_lineage(targets[-1])),
            targets=targets,
            masks=targets,
            statement=f"Mend {' and '.join(targets)}.",
        )
        for name, targets in TARGETS_BY_TASK.items()
    ]
    serialization.save_model(TaskList(tasks=tuple(tasks)), directory / "tasks.json")


@pytest.fixture
def pantry(pantry_directory: Path, monkeypatch: pytest.MonkeyPatch) -> catalog.App:
    monkeypatch.setenv("PD_GYM_PATH", str(pantry_directory.parent))
    return catalog.get_app("pantry")


def create_task_grader(task_id: str) -> RepairGrader:
    return get_grader(task_id)


def apply_replacements(tree: FileTree, *edits: tuple[str, str]) -> FileTree:
    """Return `tree` with each (old, new) pair of `edits` replaced in every file."""
    for old, new in edits:
        assert any(old.encode() in content for content in tree.values()), old
        tree = {path: body.replace(old.encode(), new.encode()) for path, body in tree.items()}
    return tree
