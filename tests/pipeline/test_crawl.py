"""The crawler and `craft` on a small app, each killed once and resumed."""

import re

import pytest

from pd_gym.pipeline.coverage.trace_coverage import TraceCoverage
from pd_gym.pipeline.mine.validation import RouteValidator
from pd_gym.pipeline.progress import ProgressTracker
from pd_gym.pipeline.recorder import RECORDING_IDLE_TIMEOUT_MS, RejectedError
from pd_gym.runtime.install.installer import install_app
from pd_gym.spec.catalog import App
from pd_gym.spec.trace import Route
from tests.engine_support import create_recorder, open_pooled_session, run_coroutine

from .support import (
    build_click_step,
    build_type_step,
    copy_app,
    get_modification_times,
    kill_cli_after_write,
    run_cli,
)

pytestmark = pytest.mark.integration

TRACES_GLOB, MASKS_GLOB = "desk/traces/[!.]*.json", "desk/masks/[!.]*.json"


def list_control_names(trace):
    return [step.on.name for step in trace.steps if step.on]


def test_mine_and_craft_resume_after_kill(home):
    directory = copy_app(home, "desk").directory
    mine_arguments = ("mine", "desk", "--workers", "1", "--max-traces", "2")
    times_before = kill_cli_after_write(home, TRACES_GLOB, *mine_arguments)
    assert "crawler: kept 1," in run_cli(home, *mine_arguments).stdout
    assert times_before.items() < get_modification_times(home, TRACES_GLOB).items()

    form, dialog = sorted(App(directory).traces.values(), key=list_control_names)
    assert list_control_names(form)[:3] == ["Guest", "Contact", "Check in"]
    assert len(set(form.inputs["guest"])) == 3
    assert all(re.fullmatch(r"\w+@[\w.]+", text) for text in form.inputs["contact"])
    assert list_control_names(dialog) == ["Options", "Motto", "Hang sign"]
    assert {(trace.parent, trace.origin) for trace in (form, dialog)} == {(None, "crawler")}

    times_before = kill_cli_after_write(home, MASKS_GLOB, "craft", "desk", "--workers", "1")
    run_cli(home, "craft", "desk")
    assert times_before.items() < get_modification_times(home, MASKS_GLOB).items()
    app = App(directory)
    assert {entry.trace for entry in app.coverage.traces} == {None, *app.traces}
    assert {task.masks for task in app.tasks.values()} == {(name,) for name in app.masks}
    assert {mask.trace for mask in app.masks.values()} == {form.name, dialog.name}


def test_validator_removes_redundant_steps_ancestors_and_duplicates(home):
    installed_app = install_app(copy_app(home, "desk"))
    validator = RouteValidator(
        TraceCoverage(create_recorder(installed_app)), timeout_seconds=600, max_trace_count=30
    )
    sign = (
        build_click_step("Options"),
        build_type_step("Motto", "Onward"),
        build_click_step("Hang sign"),
    )
    guest = (
        build_type_step("Guest", "Imogen"),
        build_type_step("Contact", "i@example.org"),
        build_click_step("Check in"),
    )

    async def validate_route(name, parent, steps):
        route = Route(name=name, parent=parent, purpose="", steps=steps)
        async with open_pooled_session(installed_app, RECORDING_IDLE_TIMEOUT_MS) as session:
            navigator = validator.trace_coverage.create_navigator(session)
            return await validator.validate_and_save_route(
                navigator, route, await validator.attempt_route(navigator, route), ""
            )

    run_coroutine(validator.trace_coverage.measure_all_traces(ProgressTracker()))
    run_coroutine(validate_route("guest", None, guest))
    trace = run_coroutine(validate_route("sign", "guest", (build_click_step("Check in"), *sign)))
    assert list_control_names(trace) == ["Options", "Motto", "Hang sign"]
    assert trace.parent is None
    with pytest.raises(RejectedError, match="no new code"):
        run_coroutine(validate_route("twin", "sign", guest))
