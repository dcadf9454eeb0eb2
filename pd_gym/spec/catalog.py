"""Finds apps, tasks, suites and presets: in the directories of PD_GYM_PATH, then in the package."""

import functools
import hashlib
import os
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from numbers import Integral
from pathlib import Path
from typing import Protocol

from pd_gym.errors import UserError, build_unknown_name_error
from pd_gym.spec import rebuild
from pd_gym.spec.app import AppManifest
from pd_gym.spec.coverage import StoredCoverage
from pd_gym.spec.program import Program
from pd_gym.spec.serialization import ModelT, load_model
from pd_gym.spec.task import FAMILIES, Family, Mask, Suite, Task, TaskList
from pd_gym.spec.trace import Trace
from pd_gym.spec.verdict import Reward

_PACKAGE_DIRECTORY = Path(__file__).resolve().parents[1]
DATA_DIRECTORY = (
    _PACKAGE_DIRECTORY / "data"
    if (_PACKAGE_DIRECTORY / "data").is_dir()
    else _PACKAGE_DIRECTORY.parent
)
APP_NAME_PATTERN = re.compile(r"[a-z0-9][a-z0-9_-]*")

DepthFilter = int | tuple[int, int] | None


class TaskSource(Protocol):
    """The directory of an app or a program."""

    directory: Path
    name: str

    @property
    def digest(self) -> str:
        """A hash of the stored data that decides the verdicts of its tasks."""

    def get_tasks(self, family: Family) -> Mapping[str, Task]: ...


class App:
    """One app's directory. Each file is read once, so create a new App after writing to it."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.name = directory.name

    @functools.cached_property
    def manifest(self) -> AppManifest:
        return load_model(AppManifest, self.directory / "app.toml")

    @functools.cached_property
    def traces(self) -> dict[str, Trace]:
        return {path.stem: load_model(Trace, path) for path in self._list_json_files("traces")}

    @functools.cached_property
    def masks(self) -> dict[str, Mask]:
        return {path.stem: load_model(Mask, path) for path in self._list_json_files("masks")}

    @functools.cached_property
    def coverage(self) -> StoredCoverage:
        path = self.directory / "coverage.json"
        return load_model(StoredCoverage, path) if path.exists() else StoredCoverage()

    @functools.cached_property
    def task_list(self) -> TaskList:
        path = self.directory / "tasks.json"
        return load_model(TaskList, path) if path.exists() else TaskList()

    @functools.cached_property
    def tasks(self) -> dict[str, Task]:
        task_list = self.task_list
        # Without this check, a copy's tasks would run on the original.
        for task in task_list.tasks:
            if task.app != self.name or not task.id.startswith(f"{self.name}."):
                raise UserError(
                    f"{self.directory / 'tasks.json'}: {task.id!r} belongs to a directory named "
                    f"{task.app!r}; run pd-gym craft {self.name}"
                )
        return {task.id: task for task in task_list.tasks if task.id not in task_list.withdrawn}

    @functools.cached_property
    def _rebuild_tasks(self) -> dict[str, Task]:
        if not (self.manifest.rebuild.offered and self.traces):
            return {}
        task = rebuild.build_task(self.name, self.manifest, self.traces)
        return {task.id: task}

    def get_tasks(self, family: Family) -> Mapping[str, Task]:
        if family == "rebuild":
            return self._rebuild_tasks
        return self.tasks if family == "repair" else {}

    @property
    def digest(self) -> str:
        models = (*self.traces.values(), *self.masks.values())
        text = "".join(item.model_dump_json(exclude_defaults=True) for item in models)
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    @property
    def is_writable(self) -> bool:
        """False inside the installed package, to which nothing is ever written."""
        return _PACKAGE_DIRECTORY not in self.directory.parents and os.access(
            self.directory, os.W_OK
        )

    def get_lineage(self, name: str | None) -> list[Trace]:
        """Return the trace `name` and its ancestors, root first."""
        lineage: list[Trace] = []
        while name is not None:
            if name not in self.traces:
                raise build_unknown_name_error(f"trace of {self.name}", name, self.traces)
            if len(lineage) > len(self.traces):
                raise UserError(f"{self.directory}: the trace {name!r} is its own ancestor")
            lineage.append(self.traces[name])
            name = lineage[-1].parent
        return lineage[::-1]

    def get_lineage_names(self, name: str | None) -> list[str]:
        """Return the names of the lineage. As a sort key, it puts parents before children."""
        return [trace.name for trace in self.get_lineage(name)]

    def get_masks(self, task: Task) -> list[Mask]:
        for name in task.masks:
            if name not in self.masks:
                raise build_unknown_name_error(f"mask of {self.name}", name, self.masks)
        return [self.masks[name] for name in task.masks]

    def _list_json_files(self, kind: str) -> list[Path]:
        return sorted((self.directory / kind).glob("[!.]*.json"))


_TASK_SOURCE_CLASSES: dict[str, Callable[[Path], TaskSource]] = {
    "app.toml": App,
    "program.toml": Program,
}
"""By the file name of the manifest."""


@functools.cache
def _load_task_source(manifest_path: Path) -> TaskSource:
    return _TASK_SOURCE_CLASSES[manifest_path.name](manifest_path.parent)


def clear_cache() -> None:
    """Discard the loaded apps and programs, so that their files are read again."""
    _load_task_source.cache_clear()


def get_user_directories() -> list[Path]:
    parts = os.environ.get("PD_GYM_PATH", "").split(os.pathsep)
    return [Path(part).expanduser().resolve() for part in parts if part]


def get_task_sources() -> dict[str, TaskSource]:
    """Return apps and programs by name. A user's directory overrides a bundled one."""
    sources: dict[str, TaskSource] = {}
    for root in [*get_user_directories(), DATA_DIRECTORY / "envs"]:
        for manifest_path in sorted(
            path for name in _TASK_SOURCE_CLASSES for path in root.glob(f"*/{name}")
        ):
            if not APP_NAME_PATTERN.fullmatch(manifest_path.parent.name):
                raise UserError(
                    f"{manifest_path.parent}: name an app's directory with a-z, 0-9, - and _"
                )
            sources.setdefault(manifest_path.parent.name, _load_task_source(manifest_path))
    return sources


def get_task_source(name: str) -> TaskSource:
    sources = get_task_sources()
    if name not in sources:
        raise build_unknown_name_error("app", name, sources)
    return sources[name]


def get_apps() -> dict[str, App]:
    return {name: source for name, source in get_task_sources().items() if isinstance(source, App)}


def get_app(name: str) -> App:
    apps = get_apps()
    if name not in apps:
        raise build_unknown_name_error("app", name, apps)
    return apps[name]


def get_programs() -> dict[str, Program]:
    return {
        name: source for name, source in get_task_sources().items() if isinstance(source, Program)
    }


def get_program(name: str) -> Program:
    programs = get_programs()
    if name not in programs:
        raise build_unknown_name_error("program", name, programs)
    return programs[name]


def iter_families(source: TaskSource) -> Iterator[Family]:
    """Yield the families of which `source` has tasks."""
    return (family for family in dict.fromkeys(FAMILIES.values()) if source.get_tasks(family))


def get_task(task_id: str) -> Task:
    source = get_task_sources().get(str(task_id).partition(".")[0])
    for family in iter_families(source) if source else ():
        if source and task_id in source.get_tasks(family):
            return source.get_tasks(family)[task_id]
    if isinstance(source, App) and task_id in source.task_list.withdrawn:
        raise UserError(f"task {task_id!r} was withdrawn: {source.task_list.withdrawn[task_id]}")
    sources = [source] if source else get_task_sources().values()
    known_names = (
        name
        for candidate in sources
        for family in iter_families(candidate)
        for name in candidate.get_tasks(family)
    )
    raise build_unknown_name_error("task", task_id, known_names)


def tasks(
    names: Iterable[str] = (),
    depth: DepthFilter = None,
    suite: str | None = None,
    kind: str = "repair",
) -> list[Task]:
    """Return the tasks that match every filter. `depth` is one depth or an inclusive range."""
    if kind not in FAMILIES:
        raise build_unknown_name_error("kind", kind, FAMILIES)
    family = FAMILIES[kind]
    if depth is not None and family != "repair":
        raise UserError(f"only repairs have a depth; leave it out for the kind {kind}")
    sources = [
        get_task_source(name)
        for name in dict.fromkeys([names] if isinstance(names, str) else names)
    ]
    matches = [
        task
        for source in sources or get_task_sources().values()
        for task in source.get_tasks(family).values()
    ]
    matches = [task for task in matches if kind in (task.kind, family)]
    if suite is not None:
        task_list = load_preset(Suite, "curricula/suites", suite)
        app_names, task_ids = (
            {get_task_source(a).name for a in task_list.apps},
            {get_task(task).id for task in task_list.tasks},
        )
        matches = [task for task in matches if task.app in app_names or task.id in task_ids]
    if not matches:
        is_minable = family != "program" and all(isinstance(source, App) for source in sources)
        remedies = (
            [f"suite {suite!r} has none of them"]
            if suite
            else ["run pd-gym mine and craft"] * is_minable
        )
        if other_families := {other for source in sources for other in iter_families(source)} - {
            family
        }:
            remedies.append(f"ask for the kind {' or '.join(sorted(other_families))}")
        remedy = ", or ".join(remedies) or "see pd-gym tasks --help"
        subject = "tasks" if kind == "repair" else f"{kind} tasks"
        raise UserError(
            f"no {subject} for {', '.join(a.name for a in sources) or 'any app'}; {remedy}"
        )
    return matches if depth is None else _filter_by_depth(matches, depth)


def _filter_by_depth(candidates: Sequence[Task], depth: int | tuple[int, int]) -> list[Task]:
    bounds = depth if isinstance(depth, tuple | list) else (depth, depth)
    if len(bounds) != 2 or not all(isinstance(end, Integral) for end in bounds):
        raise UserError(f"depth is a number or a pair such as (1, 3), not {depth!r}")
    low, high = bounds
    filtered_tasks = [task for task in candidates if low <= task.depth <= high]
    if not filtered_tasks:
        nearest_depth = min(
            (task.depth for task in candidates), key=lambda d: (max(low - d, d - high), d)
        )
        requested_depth = low if low == high else f"{low} to {high}"
        raise UserError(f"no task has depth {requested_depth}; the nearest is {nearest_depth}")
    return filtered_tasks


def load_preset(model: type[ModelT], directory: str, name: str | Path) -> ModelT:
    """Load a TOML file: a bundled one in `directory` by name, or a user's by path."""
    if isinstance(name, Path) or name.lower().endswith(".toml"):
        return load_model(model, Path(name))
    paths = {path.stem: path for path in sorted((DATA_DIRECTORY / directory).glob("*.toml"))}
    if name not in paths:
        raise build_unknown_name_error(model.__name__.lower(), name, paths)
    return load_model(model, paths[name])


def load_reward(name: str) -> Reward:
    return load_preset(Reward, "rewards", name)
