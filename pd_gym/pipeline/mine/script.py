"""The explorer that follows script.toml."""

import asyncio
from collections import Counter

from pd_gym.errors import UserError, build_unknown_name_error
from pd_gym.pipeline import app_writer
from pd_gym.pipeline.progress import ProgressTracker
from pd_gym.pipeline.recorder import RejectedError, TraceRecorder
from pd_gym.spec import serialization
from pd_gym.spec.trace import Route, RouteScript, Trace


def _is_recording_of_route(trace: Trace, route: Route) -> bool:
    """Return whether `trace` is `route`, plus at most the recorder's closing steps."""
    steps = tuple(step.model_copy(update={"expect": ()}) for step in trace.steps)
    closing_actions = {step.action for step in steps[len(route.steps) :]}
    has_same_inputs = (trace.parent, trace.inputs) == (route.parent, route.inputs)
    return (
        has_same_inputs
        and steps[: len(route.steps)] == route.steps
        and closing_actions <= {"wait", "reload"}
    )


async def record_scripted_routes(
    recorder: TraceRecorder, progress: ProgressTracker, worker_count: int
) -> None:
    """Record each route that is new or has changed."""
    app = recorder.installed_app.app
    script = serialization.load_model(RouteScript, app.directory / "script.toml")
    for name, count in Counter(route.name for route in script.trace).items():
        if count > 1:
            raise UserError(f"{app.directory / 'script.toml'}: {count} traces are named {name!r}")
    known_names = set(app.traces) - {route.name for route in script.trace}
    for route in script.trace:
        if route.parent is not None and route.parent not in known_names:
            raise build_unknown_name_error(
                f"earlier trace as the parent of {route.name!r}:", route.parent, known_names
            )
        known_names.add(route.name)
    for route in script.trace:
        if trace := app.traces.get(route.name):
            if not _is_recording_of_route(trace, route):
                app_writer.remove_trace(app, route.name)
            elif trace.purpose != route.purpose:
                app_writer.save_trace(app, trace.model_copy(update={"purpose": route.purpose}))

    semaphore = asyncio.Semaphore(worker_count)
    jobs: dict[str | None, asyncio.Task[None]] = {}

    async def record_route(route: Route) -> None:
        if route.parent in jobs:
            await jobs[route.parent]
        try:
            if route.parent is not None and route.parent not in app.traces:
                raise RejectedError("its parent was dropped")
            async with semaphore:
                app_writer.save_trace(app, await recorder.record_trace(route, script.author))
            progress.record_acceptance(route.name)
        except RejectedError as rejection:
            progress.record_rejection(route.name, rejection)

    new_routes = [route for route in script.trace if route.name not in app.traces]
    progress.increase_total(len(new_routes))
    for route in new_routes:
        jobs[route.name] = asyncio.create_task(record_route(route))
    await asyncio.gather(*jobs.values())
