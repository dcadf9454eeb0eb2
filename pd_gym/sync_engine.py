"""The blocking form of the public API, and the default engine of a process."""

import contextlib
from collections.abc import Coroutine, Iterable
from typing import Any, Self, TypeVar

from pd_gym.concurrency import EventLoopThread, ProcessLocal
from pd_gym.engine import Engine
from pd_gym.episode.core import Episode
from pd_gym.episode.observation import Observation
from pd_gym.episode.result import EpisodeResult
from pd_gym.episode.settings import Settings, StopReason
from pd_gym.episode.tools.definitions import Action
from pd_gym.errors import ClosedError
from pd_gym.grading.grader import Grader
from pd_gym.sandbox.backend import DEFAULT_BACKEND
from pd_gym.spec.task import Family, Task

T = TypeVar("T")


class SyncEpisode:
    """An `Episode` whose methods block. They can be called from any thread."""

    def __init__(self, episode: Episode, loop_thread: EventLoopThread) -> None:
        self.async_episode = episode
        self.task = episode.task
        self._loop_thread = loop_thread

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    @property
    def tool_schemas(self) -> list[dict[str, Any]]:
        return self.async_episode.tool_schemas

    @property
    def step_count(self) -> int:
        return self.async_episode.step_count

    @property
    def result(self) -> EpisodeResult | None:
        return self.async_episode.result

    @property
    def is_interrupted(self) -> bool:
        return self.async_episode.is_interrupted

    def step(self, action: Action) -> Observation:
        return self._loop_thread.run_coroutine(self.async_episode.step(action))

    def finish(self, reason: StopReason = StopReason.SUBMIT) -> EpisodeResult:
        return self.result or self._loop_thread.run_coroutine(self.async_episode.finish(reason))

    def get_patch(self) -> str:
        return self._loop_thread.run_coroutine(self.async_episode.get_patch())

    def close(self) -> None:
        with contextlib.suppress(ClosedError):  # A closed engine has closed its episodes.
            self._loop_thread.run_coroutine(self.async_episode.close())


class SyncEngine:
    """An `Engine` whose methods block. They can be called from any thread."""

    def __init__(self, max_episodes: int | None = None, max_gradings: int | None = None) -> None:
        self.async_engine = Engine(max_episodes, max_gradings)
        self.loop_thread = self.async_engine.loop_thread
        self.resources = self.async_engine.resources

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception_info: object) -> None:
        self.close()

    def install_tasks(self, tasks: Iterable[Task | str], settings: Settings | None = None) -> None:
        self.run_coroutine(self.async_engine.install_tasks(tasks, settings))

    def open_episode(
        self, task: Task | str, seed: int = 0, settings: Settings | None = None
    ) -> SyncEpisode:
        episode = self.run_coroutine(self.async_engine.open_episode(task, seed, settings))
        return SyncEpisode(episode, self.loop_thread)

    def grade_patch(
        self, task: Task | str, patch: str, seed: int = 0, settings: Settings | None = None
    ) -> EpisodeResult:
        return self.run_coroutine(self.async_engine.grade_patch(task, patch, seed, settings))

    def close(self) -> None:
        self.loop_thread.close()

    def install_source(self, name: str, family: Family, sandbox: str) -> None:
        self.run_coroutine(self.async_engine.install_source(name, family, sandbox))

    def get_grader(self, task: Task | str, sandbox: str = DEFAULT_BACKEND) -> Grader:
        return self.run_coroutine(self.async_engine.get_grader(task, sandbox))

    def run_coroutine(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Run `coroutine` on the engine's thread, where its resources may be used."""
        return self.loop_thread.run_coroutine(coroutine)


get_default_engine = ProcessLocal(SyncEngine)
"""Return the engine that Gymnasium, `Pool`, TRL and the commands share. Created on first use."""


def shutdown() -> None:
    """Close the default engine of this process. The next use creates a new one."""
    if engine := get_default_engine.pop_value():
        engine.close()
