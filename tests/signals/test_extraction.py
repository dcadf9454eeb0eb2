"""The signals that the recorder extracts, and those that it omits."""

import re
from typing import get_args

import pytest

from pd_gym.pipeline.recorder import RejectedError
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.runtime.environment import APP_START_TIMESTAMP
from pd_gym.runtime.install.installer import install_app
from pd_gym.runtime.instance import DeterminismConfig
from pd_gym.spec.trace import VARIANT_COUNT, Locator, Route, SignalKind, Step
from tests.engine_support import create_recorder, open_pooled_session, run_coroutine
from tests.pipeline.support import build_click_step, create_app
from tests.replay.pantry import apply_replacements

pytestmark = pytest.mark.integration

BREAKING_EDITS = {
    "appeared": ("add", 'make("p", {}, item.name)', 'make("p", {}, "Something")'),
    "went": ("remove", "        items.pop(at)\n", "        pass\n"),
    "order": ("raise", "items.insert(0, items.pop(at))", "pass"),
    "value": ("suggest", '"Bread"', '"Butter"'),
    "state": ("tick", "checked: item.bought", "checked: false"),
    "notice": ("add", '"Item saved"', '""'),
    "route": ("help", '"/help"', '"/other"'),
    "download": ("export", 'item["name"] for', 'item["note"] for'),
}


def replay_with_edits(app, trace, *edits, determinism=None):
    async def run_trace():
        async with open_pooled_session(installed_app) as session:
            return await TraceNavigator(
                session, apply_replacements(installed_app.source, *edits), 0, determinism
            ).run_trace(trace)

    installed_app = install_app(app)
    return run_coroutine(run_trace())


@pytest.mark.parametrize("kind", get_args(SignalKind))
def test_each_signal_kind_is_extracted_and_can_fail(pantry, kind):
    trace, *edit = BREAKING_EDITS[kind]
    for variant in range(VARIANT_COUNT):
        assert kind in {
            signal.kind
            for step in pantry.traces[trace].steps
            for signal in step.get_signals(variant)
        }
    failure = replay_with_edits(pantry, trace, edit)
    assert failure.trace == trace and failure.reason.startswith(f"{kind}: ")


def test_unpersisted_change_fails_at_reload(pantry):
    failure = replay_with_edits(pantry, "add", ('draw(fetch("/api/items"));', ""))
    assert pantry.traces["add"].steps[failure.step - 1].action == "reload"


def test_random_values_and_times_are_not_graded(pantry):
    for trace in pantry.traces.values():
        assert not re.search(r"[0-9a-f]{8}|\d ?: ?\d\d", trace.model_dump_json())
    assert (
        replay_with_edits(
            pantry,
            "remove",
            determinism=DeterminismConfig(start_time=APP_START_TIMESTAMP + 40_000, seed=77),
        )
        is None
    )


@pytest.mark.parametrize(
    ("step", "rejection"),
    [
        (
            Step(action="click", on=Locator(role="heading", name="Pantry")),
            "nothing visible changes",
        ),
        (Step(action="click", on=Locator(role="button", name="Pay")), "a step cannot be done"),
        (Step(action="goto", text="/%00"), "the server fails"),
    ],
)
def test_invalid_route_is_rejected(pantry, step, rejection):
    with pytest.raises(RejectedError, match=rejection):
        run_coroutine(
            create_recorder(install_app(pantry)).record_trace(
                Route(name="x", purpose="", steps=(step,)), ""
            )
        )


def test_restored_server_repeats_no_random_id(pantry):
    async def collect_notes():
        async with open_pooled_session(installed_app) as session:
            assert not await TraceNavigator(session, installed_app.source, 0).run_trace("add")
            checkpoint = await session.create_checkpoint()
            await session.close()
            await session.instance.load_source(installed_app.source)
            await session.restore_checkpoint(checkpoint)
            navigator = TraceNavigator(session, installed_app.source, 1)
            navigator.set_position(None)
            await navigator.run_trace("add")
            return re.findall(rb"[0-9a-f]{8},", (await session.instance.read_state())["items.json"])

    installed_app = install_app(pantry)
    ids = run_coroutine(collect_notes())
    assert len(ids) == len(set(ids)) > 2


def test_removed_row_is_asserted_after_confirmation_page(tmp_path):
    pages = {
        "index.html": """<h1>Shed</h1><p id=row>Old rake</p><a href=/ask.html>Discard</a>
            <script>if (localStorage.gone) row.remove()</script>""",
        "ask.html": """<button onclick="localStorage.gone = 1; location = '/'">Sure</button>""",
    }
    app = create_app(tmp_path, pages)
    steps = (
        Step(action="click", on=Locator(role="link", name="Discard")),
        build_click_step("Sure"),
    )
    route = Route(name="discard", purpose="", steps=steps)
    app.traces["discard"] = run_coroutine(
        create_recorder(install_app(app)).record_trace(route, "script")
    )
    failure = replay_with_edits(app, "discard", ("localStorage.gone = 1;", ""))
    assert failure.reason.startswith('went: "Old rake"')
