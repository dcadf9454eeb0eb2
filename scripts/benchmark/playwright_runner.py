"""Plain Playwright, and the published protocol, which adds 400 ms of network idle per action."""

import contextlib
import re
import time
from collections.abc import Iterator, Sequence

from playwright.sync_api import Browser, Error, Page, Playwright, expect

from benchmark.baseline_server import BaselineServer
from benchmark.timing import TimingSamples
from pd_gym.browser.actions import UPLOAD_FILES
from pd_gym.browser.chromium import find_chromium_executable
from pd_gym.browser.tab import VIEWPORT_HEIGHT, VIEWPORT_WIDTH
from pd_gym.spec.serialization import FileTree, FrozenModel
from pd_gym.spec.trace import ActionName

NETWORK_IDLE_SECONDS = 0.4
ACTION_TIMEOUT_MS = 5000
"""The default timeout of `expect`. Actions use it too, instead of their 30 s."""


class PlaywrightStep(FrozenModel):
    """One action of a Playwright test, and its assertions."""

    action: ActionName
    on: str = ""
    to: str = ""
    text: str = ""
    downloads: bool = False
    expected_patterns: tuple[str, ...] = ()
    absent_patterns: tuple[str, ...] = ()


PlaywrightTest = tuple[PlaywrightStep, ...]


def launch_browser(playwright: Playwright) -> Browser:
    return playwright.chromium.launch(executable_path=find_chromium_executable())


@contextlib.contextmanager
def open_page(browser: Browser, server: BaselineServer) -> Iterator[Page]:
    with browser.new_context(
        viewport={"width": VIEWPORT_WIDTH, "height": VIEWPORT_HEIGHT}, timezone_id="UTC"
    ) as context:
        context.set_default_timeout(ACTION_TIMEOUT_MS)
        context.add_init_script(server.clock_script)
        page = context.new_page()
        server.wait_until_ready()
        page.goto(server.url)
        yield page


def perform_action(page: Page, server: BaselineServer, step: PlaywrightStep) -> None:
    def handle_dialog(dialog) -> None:
        dialog.dismiss() if step.text == "dismiss" else dialog.accept(step.text or None)

    element = page.locator(step.on or "body")
    page.on("dialog", handle_dialog)
    with page.expect_download() if step.downloads else contextlib.nullcontext():
        match step.action:
            case "click" if step.text == "double":
                element.dblclick()
            case "click":
                element.click(button="right" if step.text == "right" else "left")
            case "type":
                element.fill(step.text)
            case "select":
                element.select_option(label=step.text)
            case "press" if step.on:
                element.press(step.text or "Enter")
            case "press":
                page.keyboard.press(step.text or "Enter")
            case "hover":
                element.hover()
            case "focus":
                element.focus()
            case "drag":
                element.drag_to(page.locator(step.to))
            case "upload":
                with page.expect_file_chooser() as chooser:
                    element.click()
                chooser.value.set_files(UPLOAD_FILES[step.text])
            case "back":
                page.go_back()
            case "reload" if "#" in page.url:
                page.reload()
            case "reload":
                page.goto(page.url)
            case "goto":
                page.goto(server.origin + step.text)
    page.remove_listener("dialog", handle_dialog)


def check_assertions(page: Page, step: PlaywrightStep) -> None:
    body = expect(page.locator("body"))
    for pattern in step.expected_patterns:
        body.to_contain_text(re.compile(pattern), use_inner_text=True)
    for pattern in step.absent_patterns:
        body.not_to_contain_text(re.compile(pattern), use_inner_text=True)


def _run_steps(
    page: Page, server: BaselineServer, steps: Sequence[PlaywrightStep], idle_seconds: float
) -> None:
    last_activity = [0.0]
    for event in ("request", "requestfinished") if idle_seconds else ():
        page.on(event, lambda _: last_activity.__setitem__(0, time.monotonic()))
    for step in steps:
        perform_action(page, server, step)
        last_activity[0] = time.monotonic()
        while (remaining_seconds := last_activity[0] + idle_seconds - time.monotonic()) > 0:
            page.wait_for_timeout(1000 * remaining_seconds)
        check_assertions(page, step)


def run_test(
    browser: Browser, server: BaselineServer, test: PlaywrightTest, idle_seconds: float = 0
) -> bool:
    """Return whether `test` passes in a new context. The caller starts the app."""
    try:
        with open_page(browser, server) as page:
            _run_steps(page, server, test, idle_seconds)
    except (AssertionError, Error):
        return False
    return True


def grade_tree(
    playwright: Playwright,
    server: BaselineServer,
    tree: FileTree,
    test: PlaywrightTest,
    idle_seconds: float = 0,
) -> bool:
    """Start `tree` and a new browser concurrently, and return whether `test` passes."""
    server.start_app(tree)
    with launch_browser(playwright) as browser:
        return run_test(browser, server, test, idle_seconds)


def measure_edit(
    browser: Browser,
    server: BaselineServer,
    initial_files: FileTree,
    edited_files: FileTree,
    samples: TimingSamples,
) -> None:
    server.start_app(initial_files)
    with open_page(browser, server) as page:
        page.locator("body").aria_snapshot()
        with samples.measure_duration("edit"):
            server.restart_app(edited_files)
            page.reload()
            page.locator("body").aria_snapshot()
