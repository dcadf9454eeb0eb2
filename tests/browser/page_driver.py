"""A real browser on an app that serves any HTML that a test gives it."""

import contextlib
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from pd_gym.browser.actions import perform_action
from pd_gym.browser.snapshot import PageSnapshot, SnapshotNode
from pd_gym.runtime.install.installer import install_app
from pd_gym.session.browser_session import BrowserSession
from pd_gym.spec.catalog import App
from tests.engine_support import open_pooled_session, run_coroutine

APPS_DIRECTORY = Path(__file__).parent / "apps"
OUTPUT_LOGGER_HTML = (
    "<output></output><script>say = t => document.querySelector('output').append(t + ';')</script>"
)


@contextlib.contextmanager
def open_app_session(name: str) -> Iterator[BrowserSession]:
    stack = contextlib.AsyncExitStack()
    session = run_coroutine(
        stack.enter_async_context(open_pooled_session(install_app(App(APPS_DIRECTORY / name))))
    )
    try:
        yield session
    finally:
        run_coroutine(stack.aclose())


def build_page_url(html: str) -> str:
    return "/?say=" + quote(f"<!doctype html>{html}", safe="")


class PageDriver:
    def __init__(self, session: BrowserSession) -> None:
        self.session = session

    def load_html(self, html: str) -> None:
        """Load `html`. It can call `say(text)`, which appends to `logged_messages`."""
        self.perform_action("goto", text=build_page_url(OUTPUT_LOGGER_HTML + html))

    def perform_action(self, action, on: str | int = 0, text: str = "", to: str | int = 0) -> None:
        """Perform `action`. `on` and `to` are each an element's name or its ref."""
        on, to = (
            self.find_node(target).ref if isinstance(target, str) else target for target in (on, to)
        )
        run_coroutine(perform_action(self.session.tab, action, on, text, to))

    def find_node(self, name: str) -> SnapshotNode:
        (match,) = (node for node in self.snapshot.nodes if node.name == name and node.ref)
        return match

    @property
    def snapshot(self) -> PageSnapshot:
        return self.session.tab.snapshot

    @property
    def node_names(self) -> list[str]:
        return [node.name for node in self.snapshot.nodes]

    @property
    def logged_messages(self) -> list[str]:
        return "".join(n.name for n in self.snapshot.nodes if n.role == "status").split(";")[:-1]
