"""The reference exposes only its behavior. The repaired `current` is the control."""

import io
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.request import ProxyHandler, build_opener

import pytest

from tests.sandbox.support import wait_until

from .memo import CANARY

pytestmark = pytest.mark.integration


@pytest.fixture
def agent(start_agent):
    agent = start_agent()
    agent.write_gold_files()
    assert agent.call_browser("both").count('heading "Memo"') == 2
    return agent


@pytest.fixture
def host_server():
    """The port of a server on the host's loopback, and the list of requested paths."""
    requested_paths = []

    class PathRecordingHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            requested_paths.append(self.path)
            self.send_response(204)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), PathRecordingHandler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{server.server_port}/control")
        yield server.server_port, requested_paths
        server.shutdown()


@pytest.mark.parametrize(
    "path", ["/static/app.js", "/static/app.js?a=.html", "/script", "/raw", "/traceback"]
)
def test_navigation_hides_source_and_traceback(agent, path):
    """The page has loaded both scripts by now, so the browser's cache could hold them."""
    assert CANARY in agent.call_browser("current", "goto", path)
    assert CANARY not in agent.call_browser("reference", "goto", path)
    assert "Memo" in agent.call_browser("reference", "goto", "/")
    previous_page = agent.call_browser("reference", "back")
    assert f"url: {path}" in previous_page and CANARY not in previous_page


def test_back_navigation_hides_cached_script(memo, start_agent):
    """A router can push any URL to the history, and back navigation prefers the cache."""
    with (memo / "source/static/index.html").open("a") as page:
        page.write("""<button onclick="history.pushState(0, '', 'static/app.js')">Route</button>""")
    agent = start_agent()
    agent.write_gold_files()

    def go_back(target):
        agent.act_on_element(target, "click", "Route")
        agent.call_browser(target, "goto", "/nowhere")
        return agent.call_browser(target, "back")

    assert CANARY in go_back("current")
    assert CANARY not in go_back("reference")
    assert "Memo" in agent.call_browser("reference", "goto", "/")


def test_script_evaluation_and_other_schemes_are_rejected(memo, agent):
    script_url = "http://localhost:8000/static/app.js"
    assert CANARY in agent.call_browser("current", "goto", script_url)
    for url in (
        f"view-source:{script_url}",
        "javascript:document.write(document.all.add.onclick)",
        f"data:text/html,<script src={script_url}></script>",
        f"file://{memo}/source/notes.py",
    ):
        assert agent.call_browser("reference", "goto", url).startswith("error: goto takes a path")
    assert agent.call_browser("reference", "evaluate", "1").startswith("error: browser: action")


def test_upload_accepts_only_inert_files(agent):
    agent.write_file("static/spy.html", "<script>fetch('/static/app.js')</script>")
    assert '"notes.txt"' in agent.act_on_element("reference", "upload", "Attach", "notes.txt")
    for name in ("static/spy.html", "/app/static/spy.html", "../js/clock.js"):
        assert agent.act_on_element("reference", "upload", "Attach", name).startswith("error")


def test_reference_errors_omit_source(agent):
    """After /break the server exits, and prints its source at each later start."""

    def crash_server(target):
        return [
            agent.call_browser(target, "goto", "/break"),
            *(agent.call_browser(target) for _ in range(3)),
        ]

    assert any(CANARY in text for text in crash_server("current"))
    observations = crash_server("reference")
    assert any(text.startswith("error: the reference stopped") for text in observations)
    assert not any(CANARY in text for text in observations)
    assert "Memo" in observations[-1] and agent.outcome_and_reward is None


def test_sandbox_cannot_connect_to_reference_or_host(agent, host_server):
    port, requested_paths = host_server
    gateway_url = agent.episode.tool_handler.reference.session._gateway.url
    probe = f"""
import socket
for port in ({port}, {gateway_url.rpartition(":")[2]}):
    with socket.socket() as client:
        print("open" if client.connect_ex(("127.0.0.1", port)) == 0 else "closed", file=report)
"""
    exec(probe, {"report": (host_report := io.StringIO())})
    assert host_report.getvalue() == "open\nopen\n"
    agent.write_gold_files(
        server_suffix=f"with open('/tmp/report', 'w') as report:\n    exec({probe!r})\n"
    )
    assert agent.run_bash("python notes.py; cat /tmp/report; rm /tmp/report").startswith(
        "closed\n" * 2
    )
    assert "Memo" in agent.call_browser()
    assert agent.run_bash("cat /tmp/report") == "closed\nclosed\n[exit 0]"
    assert requested_paths == ["/control"]


def test_page_cannot_connect_to_reference_or_host(agent, host_server):
    port, requested_paths = host_server
    assert agent.add_note("reference", "only in the reference")
    assert agent.add_note("current", "only in mine")
    gateway_url = agent.episode.tool_handler.reference.session._gateway.url
    external_origins = [f"http://127.0.0.1:{port}", f"http://localhost:{port}", gateway_url]
    agent.write_gold_files(
        page_suffix=f"""
const appendText = (text) => document.body.append(text + " ");
for (const origin of {json.dumps([*external_origins, "http://localhost:8000"])}) {{
  fetch(origin + "/notes").then((r) => r.text()).then(appendText, () => appendText("refused"));
  new Image().src = origin + "/image";
  new WebSocket(origin.replace("http", "ws"));
}}
byId("help").onclick = () => location.assign("{external_origins[0]}/page");
"""
    )
    page = agent.call_browser()
    assert page.count("refused") == 3 and page.count("only in mine") == 2
    assert "only in the reference" not in page
    assert "Only the app can be reached" in agent.act_on_element("current", "click", "Help")
    assert requested_paths == ["/control"]


def test_service_worker_cannot_display_source(memo, start_agent):
    worker = "onfetch = (event) => event.respondWith(fetch(event.request.url));"
    (memo / "source/static/worker.js").write_text(worker)
    (memo / "source/static/offline.html").write_text(
        """<script>navigator.serviceWorker.register("worker.js")
        .then(() => navigator.serviceWorker.ready).then(() => "ready", () => "refused")
        .then((text) => (document.title = "settled, " + text));</script>"""
    )
    agent = start_agent()
    agent.write_gold_files()
    for target, expected_status in (("current", "ready"), ("reference", "refused")):
        agent.call_browser(target, "goto", "/static/offline.html")
        wait_until(
            lambda target=target: "title: settled" in agent.call_browser(target, "wait", "1")
        )
        assert expected_status in agent.call_browser(target)
        page = agent.call_browser(target, "goto", "/static/app.js")
        assert (CANARY in page) == (target == "current")
