"""The page, Python and Node share one clock, and one random seed."""

import asyncio
import json
from datetime import UTC, datetime

import pytest

from pd_gym.runtime.environment import APP_START_TIMESTAMP
from pd_gym.runtime.instance import DeterminismConfig
from tests.browser.page_driver import PageDriver, open_app_session
from tests.engine_support import get_resources, run_coroutine

pytestmark = pytest.mark.integration

DAY = 86400


@pytest.fixture(scope="module")
def readings():
    with open_app_session("determinism") as session:
        page, source, results = PageDriver(session), session.installed_app.source, {}
        for name, determinism in [
            ("first", DeterminismConfig()),
            ("again", DeterminismConfig()),
            ("other", DeterminismConfig(start_time=APP_START_TIMESTAMP + 400 * DAY, seed=1)),
        ]:
            run_coroutine(session.start_app(source, determinism))
            results[name] = json.loads(page.node_names[0])
        run_coroutine(session.instance.invalidate_paths(["server.py"]))
        run_coroutine(session.instance.start_services())
        page.perform_action("reload")
        return {**results, "restarted": json.loads(page.node_names[0])}


def filter_by_prefix(prefix, reading):
    return {key: value for key, value in reading.items() if key.startswith(prefix)}


@pytest.mark.parametrize(("name", "day"), [("first", 0), ("other", 400), ("restarted", 400)])
def test_every_clock_shows_configured_date(readings, name, day):
    dates = {key: text[:10] for key, text in filter_by_prefix("time", readings[name]).items()}
    expected = datetime.fromtimestamp(APP_START_TIMESTAMP + day * DAY, UTC).date().isoformat()
    assert len(dates) == 6 and dates == dict.fromkeys(dates, expected)


def test_same_seed_gives_same_random_values(readings):
    random_values = filter_by_prefix("rng", readings["first"])
    assert len(random_values) == 9 and random_values == filter_by_prefix("rng", readings["again"])


@pytest.mark.parametrize(("first", "other"), [("first", "other"), ("other", "restarted")])
def test_other_seed_or_restart_gives_other_random_values(readings, first, other):
    assert not filter_by_prefix("rng", readings[first]).items() & readings[other].items()


def test_virtual_time_persists_across_navigation(page):
    page.load_html("<script>setTimeout(() => say(Date.now()), 59000)</script>")
    page.perform_action("wait", text="60")
    (before,) = page.logged_messages
    page.load_html("<script>say(Date.now())</script>")
    assert int(page.logged_messages[0]) >= int(before) >= (APP_START_TIMESTAMP + 59) * 1000


def test_prewarmed_tab_has_same_clock_and_seed(page):
    async def prewarm_context():
        get_resources().session_factory.context_pool.prewarm_contexts(False, 1)
        await asyncio.sleep(0.3)

    def read_random_and_date():
        run_coroutine(page.session.start_app(page.session.installed_app.source))
        page.load_html("<script>say(Math.random()); say(new Date().toDateString())</script>")
        return page.logged_messages

    expected = read_random_and_date()
    run_coroutine(prewarm_context())
    assert read_random_and_date() == expected
    run_coroutine(prewarm_context())
    run_coroutine(get_resources().browser_manager.recycle_browser())
    assert (
        read_random_and_date() == expected
        and get_resources().browser_manager.is_current_browser(page.session.tab.browser)
    )
