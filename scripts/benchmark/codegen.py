"""Generates a Playwright test from a lineage by replaying it once. Generation is not timed.

The test uses CSS locators, which are Playwright's fastest, and asserts a subset of the signals.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

from playwright.sync_api import Browser, Error, Page

from benchmark import playwright_runner
from benchmark.baseline_server import BaselineServer
from pd_gym.browser import tab
from pd_gym.browser.locators import find_node
from pd_gym.browser.normalization import TIME_PLACEHOLDER
from pd_gym.browser.snapshot import PageSnapshot, SnapshotNode
from pd_gym.signals.matching import iter_mismatch_messages
from pd_gym.signals.page_state import TOKEN_SEPARATOR, PageState
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.trace import Locator, Signal, Trace, get_inputs

_SNAPSHOT_SOURCE = (Path(tab.__file__).parent / "js/snapshot.js").read_text()
_SNAPSHOT_SCRIPT = (
    f"() => {{{_SNAPSHOT_SOURCE}; const page = captureSnapshot(1); "
    "window.benchTargets = targets; return page}"
)
_CSS_PATH_SCRIPT = (Path(__file__).parent / "path.js").read_text()
_MAX_ASSERTIONS_PER_KIND = 2
"""The limit per step on expected patterns, and separately on absent ones."""


class PlaywrightReplayError(Exception):
    """A failure of Playwright's actions to produce the signals that the trace expects."""


def _wait_for_snapshot(
    page: Page, server: BaselineServer, predicate: Callable[[PageSnapshot], object]
) -> PageSnapshot:
    for _ in range(40):
        page.wait_for_timeout(120)
        try:
            page_data = page.evaluate(_SNAPSHOT_SCRIPT)
        except Error:
            continue
        url = page_data["url"].removeprefix(server.origin)
        if predicate(
            snapshot := PageSnapshot(
                url, page_data["title"], list(map(SnapshotNode._make, page_data["nodes"]))
            )
        ):
            return snapshot
    raise PlaywrightReplayError


def _resolve_css_selector(page: Page, server: BaselineServer, locator: Locator | None) -> str:
    if locator is None:
        return ""
    snapshot = _wait_for_snapshot(page, server, lambda snapshot: find_node(snapshot.nodes, locator))
    return page.evaluate(_CSS_PATH_SCRIPT, find_node(snapshot.nodes, locator).ref)


def _build_signal_pattern(signal: Signal) -> str:
    """Return a regex for the text of `signal`. The caller drops patterns that do not match."""
    parts = (
        signal.text.strip("[]").split(TOKEN_SEPARATOR)[1:]
        if TOKEN_SEPARATOR in signal.text
        else signal.text.split()
    )
    pattern = r"\s*".join(
        ".{1,20}" if word == TIME_PLACEHOLDER else re.escape(word) for word in parts
    )
    return r"[\s\S]*".join([pattern] * (1 + (signal.least > 1)))


def generate_test(
    browser: Browser, server: BaselineServer, tree: FileTree, lineage: Sequence[Trace], variant: int
) -> list[playwright_runner.PlaywrightStep]:
    inputs, playwright_steps = get_inputs(lineage, variant), []
    server.start_app(tree)
    with playwright_runner.open_page(browser, server) as page:
        for step in (step.substitute_inputs(inputs) for trace in lineage for step in trace.steps):
            signals = step.get_signals(variant)
            playwright_step = playwright_runner.PlaywrightStep(
                action=step.action,
                on=_resolve_css_selector(page, server, step.on),
                to=_resolve_css_selector(page, server, step.to),
                text=step.text,
                downloads=any(signal.kind == "download" for signal in signals),
            )
            text_before = "" if step.action == "reload" else page.inner_text("body")
            try:
                playwright_runner.perform_action(page, server, playwright_step)
            except Error as error:
                raise PlaywrightReplayError from error
            persistent_signals = [s for s in signals if s.kind not in ("notice", "download")]
            _wait_for_snapshot(
                page,
                server,
                lambda snapshot, expected=persistent_signals: (
                    not any(iter_mismatch_messages(expected, PageState(snapshot), set()))
                ),
            )
            text_after = page.inner_text("body")
            patterns = [p for s in signals if s.kind != "order" and (p := _build_signal_pattern(s))]
            expected_patterns = [
                p for p in patterns if re.search(p, text_after) and not re.search(p, text_before)
            ]
            absent_patterns = [
                p for p in patterns if re.search(p, text_before) and not re.search(p, text_after)
            ]
            assertions = {
                "expected_patterns": tuple(expected_patterns[:_MAX_ASSERTIONS_PER_KIND]),
                "absent_patterns": tuple(absent_patterns[:_MAX_ASSERTIONS_PER_KIND]),
            }
            playwright_steps.append(playwright_step.model_copy(update=assertions))
    return playwright_steps
