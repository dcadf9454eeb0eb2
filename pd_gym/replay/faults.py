"""Bounds the replay of a trace, and discards shared processes after a crash."""

import contextlib
import logging
from collections.abc import AsyncIterator, Sequence

from pd_gym.browser.chromium import BrowserManager
from pd_gym.errors import AppError, CrashError, ToolError, UserError
from pd_gym.runtime.instance_pool import InstancePool
from pd_gym.timeouts import CpuProbe, limit_duration

REPLAY_DEADLINE = 300.0
"""Load-adjusted seconds for an app's start, and for each trace with all its steps."""

_logger = logging.getLogger(__name__)


@contextlib.asynccontextmanager
async def limit_replay_duration(probes: Sequence[CpuProbe]) -> AsyncIterator[None]:
    try:
        async with limit_duration(REPLAY_DEADLINE, probes):
            yield
    except TimeoutError:
        raise CrashError(f"a stage of the replay took more than {REPLAY_DEADLINE:.0f} s") from None


@contextlib.asynccontextmanager
async def supervise_attempt(
    browser_manager: BrowserManager, instance_pool: InstancePool, isolate: bool
) -> AsyncIterator[None]:
    """Convert any exception that a submission can cause to a retryable error.

    With `isolate`, the attempt gets a browser of its own.
    """
    browser = browser_manager.use_isolated_browser() if isolate else contextlib.nullcontext()
    try:
        async with browser:
            yield
        return
    except (AppError, ToolError, UserError):
        raise
    except CrashError as error:
        crash = error
    except Exception as error:
        _logger.exception("a replay raised an unexpected exception")
        crash = CrashError(f"the replay raised {error!r}")
    await browser_manager.recycle_browser()
    await instance_pool.clear_instances()
    raise crash
