"""Checks that an app starts with no network, and is deterministic after a reset."""

import difflib
from collections.abc import AsyncIterator
from typing import NamedTuple

from pd_gym.browser.snapshot import CONTROL_ROLES
from pd_gym.errors import AppError, CrashError
from pd_gym.pipeline.recorder import RECORDING_IDLE_TIMEOUT_MS
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.session.browser_session import BrowserSession
from pd_gym.session.factory import SessionFactory
from pd_gym.signals.page_state import PageState


class AppCheckResult(NamedTuple):
    check_name: str
    error: str = ""
    """The cause and its fix. Empty if the check passed."""


async def check_app(
    installed_app: InstalledApp, session_factory: SessionFactory
) -> AsyncIterator[AppCheckResult]:
    try:
        async with session_factory.open_pooled_session(
            installed_app, RECORDING_IDLE_TIMEOUT_MS
        ) as session:
            session.instance.read_only = False  # So that writes to /app can be listed.
            await session.start_app(installed_app.source)
            yield AppCheckResult("starts offline")
            yield AppCheckResult("shows a page", _check_start_page(session))
            first_state = PageState(session.tab.snapshot)
            write_error = await _check_writes_outside_state(session)
            yield AppCheckResult("keeps its data in /state", write_error)
            session.instance.read_only = not write_error
            await session.start_app(installed_app.source)
            deepest = max(
                installed_app.app.traces,
                key=lambda n: len(installed_app.app.get_lineage(n)),
                default="",
            )
            if deepest:
                failure = await TraceNavigator(session, installed_app.source, 0).run_trace(deepest)
                message = f"{failure.trace}: {failure.reason}; mine it again" if failure else ""
                yield AppCheckResult("replays its deepest trace", message)
            await session.start_app(installed_app.source)
            yield AppCheckResult(
                "resets and repeats itself",
                _check_reset_determinism(first_state, PageState(session.tab.snapshot)),
            )
    except (AppError, CrashError) as error:
        remedy = "fix `build` or `service`, and remove whatever needs the network"
        yield AppCheckResult("runs offline", f"{error}\n{remedy}")


def _check_start_page(session: BrowserSession) -> str:
    snapshot, start = session.tab.snapshot, session.installed_app.manifest.start
    is_error_page = session.tab.shows_http_error
    if is_error_page or not any(node.role in CONTROL_ROLES for node in snapshot.nodes):
        log = "\n".join([*map(str, session.tab.errors), session.instance.drain_log()]).strip()
        description = "is an error page" if is_error_page else "has nothing to act on"
        remedy = "set `start`, or serve what it loads from elsewhere"
        return f"{start} {description}; {remedy}\n{log}".strip()
    return ""


async def _check_writes_outside_state(session: BrowserSession) -> str:
    changed_paths = ", ".join(list(await session.instance.collect_edits())[:5])
    return (
        changed_paths and f"it wrote {changed_paths}; move data to /state, or name source.generated"
    )


def _check_reset_determinism(first_state: PageState, second_state: PageState) -> str:
    lines = [
        line for line in difflib.ndiff(first_state.phrases, second_state.phrases) if line[0] in "+-"
    ]
    remedy = "keep all data in /state, and use the language's standard random number generator"
    return f"the first page differs after a reset: {lines[:4]}; {remedy}" if lines else ""
