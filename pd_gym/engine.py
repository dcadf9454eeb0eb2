"""The public API: list tasks, and run their episodes on an `Engine`."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine, Generator, Iterable
from typing import Any, Self

from pd_gym.concurrency import EventLoopThread
from pd_gym.episode.core import Episode
from pd_gym.episode.family import TaskFamily
from pd_gym.episode.patch_input import apply_patch_within_limit
from pd_gym.episode.result import EpisodeResult, grade_files
from pd_gym.episode.settings import Settings, StopReason
from pd_gym.episode.tools.definitions import build_tool_schemas
from pd_gym.errors import ClosedError, UserError
from pd_gym.families.registry import get_family_class
from pd_gym.families.resources import EngineResources
from pd_gym.grading.grader import Grader
from pd_gym.sandbox.backend import DEFAULT_BACKEND, get_backend
from pd_gym.spec import catalog
from pd_gym.spec.task import Family, Task


def list_tasks(
    apps: Iterable[str] = (),
    depth: catalog.DepthFilter = None,
    suite: str | None = None,
    kind: str = "repair",
) -> list[Task]:
    """Return the tasks that match every filter. `depth` is one depth or an inclusive range."""
    return catalog.tasks(apps, depth, suite, kind)


def get_tool_schemas(
    kind: str = "repair", settings: Settings | None = None
) -> list[dict[str, Any]]:
    """Return the tools of `kind` as function-calling schemas. No process is started."""
    return build_tool_schemas(get_family_class(kind).get_tool_classes(settings or Settings()))


def get_system_prompt(kind: str = "repair") -> str:
    """Return the bundled system prompt for tasks of `kind`."""
    return get_family_class(kind).get_system_prompt()


class Engine:
    """Runs episodes. It owns an event loop thread, the browser and every pool of sandboxes.

    Its methods can be awaited from any event loop. The work runs on the engine's own thread, so a
    caller that blocks its loop cannot make a page time out.
    """

    def __init__(self, max_episodes: int | None = None, max_gradings: int | None = None) -> None:
        """Callers past a limit wait. The defaults are no limit, and two gradings for each CPU."""
        for name, limit in (("max_episodes", max_episodes), ("max_gradings", max_gradings)):
            if limit is not None and not (isinstance(limit, int) and limit >= 1):
                raise UserError(f"{name} must be an integer of 1 or more, not {limit!r}")
        self.loop_thread = EventLoopThread()
        self.resources = EngineResources(self.loop_thread.exit_stack, max_gradings)
        self._episode_slots = asyncio.Semaphore(max_episodes) if max_episodes else None
        self._open_episodes: set[Episode] = set()
        self._families: dict[Family, TaskFamily] = {}
        self.loop_thread.exit_stack.push_async_callback(self._close_episodes)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self.close()

    async def install_tasks(
        self, tasks: Iterable[Task | str], settings: Settings | None = None
    ) -> None:
        """Fetch what `tasks` need. This is optional: `open_episode` installs on demand."""
        sources = dict.fromkeys((task.app, task.family) for task in map(_resolve_task, tasks))
        for name, family in sources:
            await self.install_source(name, family, (settings or Settings()).sandbox)

    def open_episode(
        self, task: Task | str, seed: int = 0, settings: Settings | None = None
    ) -> "PendingEpisode":
        """Start an episode. Use the result in `async with`, or await it and call `close` later."""
        return PendingEpisode(self._open_episode(task, seed, settings or Settings()))

    async def grade_patch(
        self, task: Task | str, patch: str, seed: int = 0, settings: Settings | None = None
    ) -> EpisodeResult:
        """Grade `patch`, a unified diff from the starting files of `task`, with no episode."""
        settings = settings or Settings()
        reward = settings.load_reward()
        grader = await self.get_grader(task, settings.sandbox)

        async def grade_patched_files() -> EpisodeResult:
            files = await asyncio.to_thread(apply_patch_within_limit, grader.initial_files, patch)
            verdict = await grade_files(grader, files, seed, reward, StopReason.SUBMIT)
            return EpisodeResult.from_verdict(verdict, StopReason.SUBMIT)

        return await self.loop_thread.await_coroutine(grade_patched_files())

    async def close(self) -> None:
        """End every episode without grading, then the browser, the sandboxes and the threads."""
        await self.loop_thread.aclose()

    async def install_source(self, name: str, family: Family, sandbox: str) -> None:
        """Install the app or program `name` for `family`, whether or not it has tasks yet."""

        async def install_runtimes() -> None:
            for runtime in await self._get_family(family).install_source(name, sandbox):
                await get_backend(sandbox).prepare(runtime)

        await self.loop_thread.await_coroutine(install_runtimes())

    async def get_grader(self, task: Task | str, sandbox: str = DEFAULT_BACKEND) -> Grader:
        """Return the grader of `task`. It holds the gold files, so keep it from a policy."""
        return await self.loop_thread.await_coroutine(self._load_grader(task, sandbox))

    async def _load_grader(self, task: Task | str, sandbox: str) -> Grader:
        task = _resolve_task(task)
        get_backend(sandbox)
        return await self._get_family(task.family).get_grader(task, sandbox)

    def _get_family(self, family: Family) -> TaskFamily:
        if family not in self._families:
            create_family: Callable[[EngineResources], TaskFamily] = get_family_class(family)
            self._families[family] = create_family(self.resources)
        return self._families[family]

    async def _open_episode(self, task: Task | str, seed: int, settings: Settings) -> Episode:
        settings = settings.resolve_reward()
        episode: Episode | None = None

        async def start_episode() -> Episode:
            nonlocal episode
            grader = await self._load_grader(task, settings.sandbox)
            with contextlib.ExitStack() as cleanup:
                if self._episode_slots:
                    await self._episode_slots.acquire()
                    cleanup.callback(self._episode_slots.release)
                family = self._get_family(grader.task.family)
                episode = Episode(
                    self.loop_thread, self.resources.instance_pool, family, grader, seed, settings
                )
                self._open_episodes.add(episode)
                cleanup.callback(self._open_episodes.remove, episode)
                episode.exit_stack.push(cleanup.pop_all())
            return episode

        async def close_abandoned_episode() -> None:
            if episode:
                await episode.release_resources()

        try:
            return await self.loop_thread.await_coroutine(start_episode())
        except asyncio.CancelledError:  # The episode may have started just before.
            with contextlib.suppress(ClosedError):
                self.loop_thread.submit_coroutine(close_abandoned_episode())
            raise

    async def _close_episodes(self) -> None:
        await asyncio.gather(*(episode.release_resources() for episode in self._open_episodes))
        await asyncio.gather(*(family.close() for family in self._families.values()))


class PendingEpisode(Coroutine[Any, Any, Episode]):
    """The result of `Engine.open_episode`: a coroutine that also works in `async with`."""

    def __init__(self, coroutine: Coroutine[Any, Any, Episode]) -> None:
        self._coroutine = coroutine

    def __await__(self) -> Generator[Any, None, Episode]:
        return self._coroutine.__await__()

    def send(self, value: Any) -> Any:
        return self._coroutine.send(value)

    def throw(self, *exception_info: Any) -> Any:
        return self._coroutine.throw(*exception_info)

    def close(self) -> None:
        self._coroutine.close()

    async def __aenter__(self) -> Episode:
        self._episode = await self._coroutine
        return self._episode

    async def __aexit__(self, *exception_info: object) -> None:
        await self._episode.close()


def _resolve_task(task: Task | str) -> Task:
    return task if isinstance(task, Task) else catalog.get_task(task)
