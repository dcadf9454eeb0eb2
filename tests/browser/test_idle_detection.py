"""An action returns when the page is idle. The server responds late, to expose an early return."""

import asyncio

import pytest

from pd_gym.browser import tab
from pd_gym.browser.cdp import CdpConnection
from pd_gym.browser.errors import PageError
from pd_gym.errors import CrashError
from pd_gym.replay.executor import check_signals
from pd_gym.spec.trace import Signal
from tests.engine_support import run_coroutine

pytestmark = pytest.mark.integration


def click_with_handler(page, script):
    page.load_html(
        f"""<button>Go</button><script>
        const get = (path) => fetch(path).then((reply) => reply.text());
        document.querySelector('button').onclick = async () => {{ {script} }}</script>"""
    )
    page.perform_action("click", "Go")


@pytest.mark.parametrize(("path", "expected"), [("/post", "Posted milk"), ("/moved", "Saved milk")])
def test_action_waits_for_form_post_and_redirect(page, path, expected):
    page.load_html(
        f"<form method=post action={path}><input name=note value=milk><button>Send</button>"
    )
    page.perform_action("click", "Send")
    assert page.node_names == [expected]


@pytest.mark.parametrize(
    "script",
    [
        "say(await get('/slow?say=' + await get('/hop?say=' + await get('/slow?say=done'))))",
        "await get('/slow'); setTimeout(() => get('/slow?say=done').then(say), 200)",
        """const x = new XMLHttpRequest(); x.onload = () => say(x.response);
        x.open('GET', '/slow?say=done'); x.send()""",
        "await fetch('/endless', {cache: 'no-store'}); say('done')",
        """const stop = new AbortController(); setTimeout(() => stop.abort(), 50);
        say(await (await fetch('/slow?say=done', stop)).text())""",
        "requestAnimationFrame(() => requestAnimationFrame(() => say('done')))",
        "await document.body.animate({opacity: 0.5}, 60000).finished; say('done')",
        "await crypto.subtle.digest('SHA-256', new Uint8Array(1e7)); say('done')",
        "setInterval(() => document.title++, 10); say('done')",
    ],
    ids=[
        "fetch chain", "timer between fetches", "xhr", "unread body", "abort timer",
        "frames", "animation", "webcrypto", "endless interval",
    ],
)  # fmt: skip
def test_action_waits_for_async_result(page, script):
    click_with_handler(page, script)
    assert page.logged_messages == ["done"]


def test_action_waits_for_debounced_request(page):
    page.load_html(
        """<input aria-label=Search oninput="clearTimeout(window.t); window.t = setTimeout(
        async () => say(await (await fetch('/slow?say=' + value)).text()), 400)">"""
    )
    page.perform_action("type", "Search", "pears")
    assert page.logged_messages == ["pears"]


def test_action_waits_for_timer_navigation(page):
    click_with_handler(page, "setTimeout(() => location.assign('/slow?say=Arrived'), 300)")
    assert page.node_names == ["Arrived"]


@pytest.mark.parametrize(
    "script",
    [
        "new EventSource('/events?say=done').onmessage = show",
        "new WebSocket(`ws://${location.host}/socket?say=done`).onmessage = show",
        """const code = 'setTimeout(() => postMessage("done"), 150)';
        new Worker(URL.createObjectURL(new Blob([code]))).onmessage = show""",
        "get('/poll'); show({data: await get('/poll?say=done')})",
    ],
    ids=["sse", "websocket", "worker", "long poll"],
)
def test_signal_check_waits_for_async_source(page, script):
    click_with_handler(page, f"const show = (event) => document.body.append(event.data); {script}")
    assert page.session.tab.has_async_sources
    assert (
        run_coroutine(check_signals(page.session, [Signal(kind="appeared", text="done")], set()))
        is None
    )


def test_page_errors_are_recorded(page):
    click_with_handler(page, "console.error('odd', 7); await get('/gone'); missing()")
    console_error, http_error, exception = page.session.tab.errors
    assert console_error == PageError("console", "console.error: odd 7")
    assert http_error == PageError("http", "HTTP 404 from /gone", 404, "/gone")
    assert str(exception).startswith("ReferenceError: missing is not defined")


def test_logged_text_is_not_mistaken_for_an_http_error(page):
    click_with_handler(page, "console.error('failed from ' + location.pathname + location.search)")
    assert page.session.tab.errors and not page.session.tab.shows_http_error
    page.perform_action("goto", text="/gone")
    assert page.session.tab.shows_http_error


def test_failed_navigation_records_its_cause(page):
    page.perform_action("goto", text="/loop")
    (error,) = page.session.tab.errors
    assert error == PageError("navigation", "the page did not load: net::ERR_TOO_MANY_REDIRECTS")


def test_frozen_page_times_out_and_next_context_works(page, monkeypatch):
    page.load_html("<button onclick='while (true);'>Go</button>")
    with (
        monkeypatch.context() as patch,
        pytest.raises(CrashError, match="its script does not yield"),
    ):
        patch.setattr(tab, "DEADLINE", 1)
        page.perform_action("click", "Go")
    run_coroutine(page.session.open(visit=False))
    page.load_html("Alive")
    assert page.node_names == ["Alive"]


def test_action_waits_for_late_download_event(page, monkeypatch):
    dispatch_message, delayed_messages = CdpConnection._dispatch_message, []

    def delay_download_events(connection, message):
        if "download" in message.get("method", ""):
            delayed_messages.append(message)
            asyncio.get_running_loop().call_later(
                0.3, lambda: dispatch_message(connection, delayed_messages.pop(0))
            )
        else:
            dispatch_message(connection, message)

    monkeypatch.setattr(CdpConnection, "_dispatch_message", delay_download_events)
    page.load_html("<a href='/file?say=a,b'>Save</a>")
    page.perform_action("click", "Save")
    assert [download.name for download in page.snapshot.downloads] == ["report.csv"]
