"""Source disclosures in third-party apps, which their support/ directories prevent."""

import pytest

from pd_gym.replay.executor import perform_step
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.runtime.install.installer import install_app
from pd_gym.spec import catalog
from pd_gym.spec.trace import Locator, Step, get_inputs
from tests.engine_support import open_pooled_session, run_coroutine

pytestmark = pytest.mark.integration

MARKUP = "<button onclick=\"document.title = 'It ran'\">Press</button>"


def replay_trace(app_name, trace_name, *extra_steps, **inputs):
    """Replay a trace with `inputs`, then `extra_steps`. Return the page, its errors and /state."""

    async def run_steps():
        async with open_pooled_session(installed_app) as session:
            assert not await TraceNavigator(session, installed_app.source, 0).navigate_to_trace(
                lineage[-1].parent
            )
            for step in (*lineage[-1].steps, *extra_steps):
                if step.action not in ("wait", "reload"):
                    await perform_step(
                        session, step.substitute_inputs(get_inputs(lineage, 0) | inputs)
                    )
            tab = session.tab
            return (
                "\n".join(tab.snapshot.render_lines()),
                list(tab.errors),
                await session.instance.read_state(),
            )

    installed_app, lineage = (
        install_app(catalog.get_app(app_name)),
        catalog.get_app(app_name).get_lineage(trace_name),
    )
    return run_coroutine(run_steps())


def test_todomvc_does_not_run_stored_script():
    press_step = Step(action="click", on=Locator(role="button", name="Press"))
    assert "It ran" not in replay_trace("todomvc", "add-todos", press_step, third=MARKUP)[0]


def test_oscar_rejects_markup():
    search_step = Step(action="goto", text="/search/?q=%3Cb%3E")
    assert "plain text only" in replay_trace("django-oscar", "sign-in", search_step)[0]


def test_helpdesk_rejects_markup():
    for inputs in ({"problem": MARKUP}, {"visitor": "o'hara@example.org"}):
        assert "Bad Request" in replay_trace("django-helpdesk", "submit-public-ticket", **inputs)[0]


def test_trac_error_page_omits_source():
    failing_step = Step(action="click", on=Locator(role="link", name="SQL Query"))
    page, errors, _ = replay_trace("trac", "run-report", failing_step)
    assert errors[-1].status == 500 and "internal error" in page
    assert "in dispatch_request" not in page


def test_trac_report_cannot_write_file():
    *_, query_step, save_step = catalog.get_app("trac").traces["create-report"].steps[:4]
    report_steps = (
        Step(action="goto", text="/report?action=new"),
        query_step.model_copy(update={"text": "VACUUM INTO '/state/copy.db'"}),
        save_step,
        Step(action="goto", text="/report/9?max=0"),
    )
    page, _, state = replay_trace("trac", "list-reports", *report_steps)
    assert "too many attached databases" in page and "copy.db" not in state
