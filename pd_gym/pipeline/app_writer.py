"""Persistence of an app's traces, masks and tasks."""

from pd_gym.spec import serialization
from pd_gym.spec.catalog import App
from pd_gym.spec.coverage import StoredCoverage
from pd_gym.spec.task import SCOPES, Mask, TaskList
from pd_gym.spec.trace import Trace


def save_trace(app: App, trace: Trace) -> None:
    serialization.save_model(trace, app.directory / "traces" / f"{trace.name}.json")
    app.traces[trace.name] = trace


def save_mask(app: App, name: str, mask: Mask) -> None:
    serialization.save_model(mask, app.directory / "masks" / f"{name}.json")
    app.masks[name] = mask


def save_tasks(app: App, tasks: TaskList) -> None:
    serialization.save_model(tasks, app.directory / "tasks.json")
    app.task_list = tasks


def save_coverage(app: App, coverage: StoredCoverage) -> None:
    serialization.save_model(coverage, app.directory / "coverage.json")
    app.coverage = coverage


def remove_trace(app: App, name: str) -> None:
    """Delete the trace `name`, its descendants, their masks and their tasks."""
    removed_names = {
        trace_name for trace_name in app.traces if name in app.get_lineage_names(trace_name)
    }
    remaining_tasks = tuple(
        task for task in app.task_list.tasks if removed_names.isdisjoint(task.lineage)
    )
    if remaining_tasks != app.task_list.tasks:
        save_tasks(app, app.task_list.model_copy(update={"tasks": remaining_tasks}))
    for trace_name in sorted(
        removed_names, key=lambda removed_name: -len(app.get_lineage(removed_name))
    ):
        for scope in SCOPES:
            (app.directory / "masks" / f"{trace_name}.{scope}.json").unlink(missing_ok=True)
            app.masks.pop(f"{trace_name}.{scope}", None)
        (app.directory / "traces" / f"{trace_name}.json").unlink()
        del app.traces[trace_name]
