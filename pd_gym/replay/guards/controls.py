"""Decides whether a candidate is a guard, by a control replay on the masked app."""

import contextlib
import functools
from collections.abc import Callable, Set
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from pd_gym import cache
from pd_gym.grading.retry import RETRYABLE_ERRORS
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.runtime.install.digest import compute_source_digest
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.session.factory import SessionFactory
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import Task

ControlResult = Literal["passes", "fails", "crashed"]

_MAX_ATTEMPTS = 3
_REQUIRED_FAILURE_COUNT = 2
"""A stored `fails` exempts every later submission from the candidate, so it is confirmed once."""


class GuardControls:
    """The control results of one task. They are stored in the cache, which workers share.

    Each is an empty file whose suffix is the result, so it cannot be read half written.
    """

    def __init__(
        self,
        session_factory: SessionFactory,
        installed_app: InstalledApp,
        task: Task,
        masked_files: FileTree,
        get_ignored_phrases: Callable[[str], Set[str]],
    ) -> None:
        self._session_factory = session_factory
        self._installed_app = installed_app
        self._task = task
        self._masked_files = masked_files
        self._get_ignored_phrases = get_ignored_phrases
        self._results: dict[tuple[str, int], ControlResult] = {}
        """Also in memory, since the cache may be read-only."""

    def load_result(self, name: str, variant: int) -> ControlResult | None:
        """Return the stored result of the candidate `name`, if there is one."""
        if (name, variant) in self._results or not self._directory.exists():
            return self._results.get((name, variant))
        results: tuple[ControlResult, ...] = ("passes", "fails")
        return next((r for r in results if self._get_path(name, variant, r).exists()), None)

    async def run_control(self, name: str, variant: int) -> ControlResult:
        """Replay the candidate `name` on the masked app, and store the result unless it crashed."""
        failure_count = 0
        for _ in range(_MAX_ATTEMPTS):
            with contextlib.suppress(*RETRYABLE_ERRORS):
                if await self._replay_on_masked_app(name, variant):
                    return self._store_result(name, variant, "passes")
                failure_count += 1
            if failure_count == _REQUIRED_FAILURE_COUNT:
                return self._store_result(name, variant, "fails")
        return "crashed"

    async def _replay_on_masked_app(self, name: str, variant: int) -> bool:
        async with self._session_factory.open_pooled_session(self._installed_app) as session:
            navigator = TraceNavigator(
                session, self._masked_files, variant, get_ignored_phrases=self._get_ignored_phrases
            )
            return not await navigator.run_trace(name)

    def _store_result(self, name: str, variant: int, result: ControlResult) -> ControlResult:
        self._results[name, variant] = result
        with contextlib.suppress(OSError):
            self._directory.mkdir(parents=True, exist_ok=True)
            self._get_path(name, variant, result).touch()
        return result

    @functools.cached_property
    def _directory(self) -> Path:
        app = self._installed_app.app
        key = cache.compute_key(
            version("pd_gym"),
            self._installed_app.sandbox_backend,
            compute_source_digest(app),
            [mask.model_dump_json() for mask in app.get_masks(self._task)],
        )
        return cache.get_cache_directory() / "guard-controls" / key

    def _get_path(self, name: str, variant: int, result: ControlResult) -> Path:
        lineage = self._installed_app.app.get_lineage(name)
        key = cache.compute_key(variant, [trace.model_dump_json() for trace in lineage])
        return self._directory / f"{key}.{result}"
