"""A limit on the resident memory of each renderer, which needs no cgroup.

Chromium never shares a renderer between browser contexts, so a kill affects only one of them.
"""

import asyncio
import contextlib
import logging

import psutil

MAX_RENDERER_BYTES = 1 << 30

_CHECK_INTERVAL_SECONDS = 0.2

_logger = logging.getLogger(__name__)


def _list_descendants(pid: int) -> list[int]:
    """Follow the children of main threads, which is far cheaper than psutil's scan of /proc."""
    with open(f"/proc/{pid}/task/{pid}/children", "rb") as file:
        child_pids = list(map(int, file.read().split()))
    descendant_pids = child_pids[:]
    for child_pid in child_pids:
        with contextlib.suppress(OSError):  # It has exited.
            descendant_pids += _list_descendants(child_pid)
    return descendant_pids


def _kill_oversized_renderers(browser_pid: int) -> None:
    try:
        pids = _list_descendants(browser_pid)
    except OSError:  # The kernel was built without CONFIG_PROC_CHILDREN, or is not Linux.
        pids = [child.pid for child in psutil.Process(browser_pid).children(recursive=True)]
    for pid in pids:
        with contextlib.suppress(psutil.Error):
            process = psutil.Process(pid)
            is_oversized = process.memory_info().rss > MAX_RENDERER_BYTES
            if is_oversized and "--type=renderer" in " ".join(process.cmdline()):
                process.kill()
                _logger.info("killed renderer %d: it exceeded %d bytes", pid, MAX_RENDERER_BYTES)


async def limit_renderer_memory(browser_pid: int) -> None:
    """Kill each renderer under `browser_pid` that exceeds MAX_RENDERER_BYTES, until cancelled."""
    while True:
        await asyncio.sleep(_CHECK_INTERVAL_SECONDS)
        with contextlib.suppress(psutil.Error, OSError):
            _kill_oversized_renderers(browser_pid)
