"""An app's rebuild task. It follows from the manifest and the traces, so it is never stored."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

from pd_gym.spec.app import AppManifest
from pd_gym.spec.task import Task
from pd_gym.spec.trace import Trace

START_SCRIPT = "start.sh"

ChildrenByParent = Mapping[str | None, list[str]]


def group_by_parent(traces: Mapping[str, Trace]) -> ChildrenByParent:
    """Return the names of each trace's children. The key None has the roots."""
    children: dict[str | None, list[str]] = defaultdict(list)
    for name in sorted(traces):
        children[traces[name].parent].append(name)
    return children


def iter_descendants(
    children: ChildrenByParent, name: str | None = None, level: int = 0
) -> Iterator[tuple[str, int]]:
    """Yield each descendant of `name` with its level, in depth-first order."""
    for child in children[name]:
        yield child, level
        yield from iter_descendants(children, child, level + 1)


def build_task(name: str, manifest: AppManifest, traces: Mapping[str, Trace]) -> Task:
    import jinja2

    capabilities = [
        {"level": level, "purpose": traces[trace].purpose, "paths": _get_goto_paths(traces[trace])}
        for trace, level in iter_descendants(group_by_parent(traces))
    ]
    template = jinja2.Template(Path(__file__).with_name("rebuild.txt.jinja").read_text())
    statement = template.render(manifest=manifest, capabilities=capabilities, script=START_SCRIPT)
    return Task(id=f"{name}.rebuild", app=name, kind="rebuild", statement=statement.strip())


def _get_goto_paths(trace: Trace) -> list[str]:
    """Return the paths that `trace` opens by URL, since no page may link to them."""
    paths = (step.text for step in trace.steps if step.action == "goto")
    return list(dict.fromkeys(path.replace("${", "<").replace("}", ">") for path in paths))
