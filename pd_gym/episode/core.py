"""The life cycle of one episode: the order of its calls, the step limit, grading and clean-up."""

import asyncio
import contextlib
import functools
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import replace
from typing import Any, Self, TypeVar

from pd_gym.concurrency import EventLoopThread, cancel_tasks, start_background_task
from pd_gym.episode.dispatcher import ToolDispatcher
from pd_gym.episode.family import TaskFamily
from pd_gym.episode.observation import Observation
from pd_gym.episode.result import EpisodeResult, grade_files
from pd_gym.episode.settings import Settings, StopReason
from pd_gym.episode.tools.definitions import Action, build_tool_schemas
from pd_gym.episode.workspace import Workspace
from pd_gym.errors import ClosedError, UserError, build_unknown_name_error
from pd_gym.grading.grader import Grader
from pd_gym.runtime.instance_pool import InstancePool
from pd_gym.spec.verdict import Verdict

T = TypeVar("T")

_REMINDER_STEP_COUNTS = (50, 25, 10)


class Episode:
    """One attempt at a task, from `Engine.open_episode`.

    Its methods can be awaited from any event loop. Calls run one at a time, in the order in which
    they were made, and complete even if their caller is cancelled. Only `close` interrupts them.
    """

    def __init__(
        self,
        loop_thread: EventLoopThread,
        instance_pool: InstancePool,
        family: TaskFamily,
        grader: Grader,
        seed: int,
        settings: Settings,
    ) -> None:
        self.task = grader.task
        self.seed = seed
        self.settings = settings
        self.max_steps = settings.max_steps or family.get_default_max_steps(self.task)
        self.step_count = 0
        self.stop_reason: StopReason | None = None
        self.result: EpisodeResult | None = None
        """None until the episode is graded."""
        self.verdict: Verdict | None = None
        """The result with its stages and failure. It names traces, so keep it from a policy."""
        self.grader = grader
        self.tool_classes = family.get_tool_classes(settings)
        self.step_listeners: list[Callable[[object, Observation], Awaitable[None]]] = []
        """Each is awaited with every action and its observation, before the step returns."""
        self.result_listeners: list[Callable[[EpisodeResult], None]] = []
        """Each is called once, before any caller gets the result."""
        self.exit_stack = contextlib.ExitStack()
        """Unwound once the episode is graded or closed."""
        create_workspace = functools.partial(
            Workspace, grader.workspace_spec, grader.initial_files, instance_pool
        )
        self.workspace = create_workspace()
        self.tool_handler = family.create_tool_handler(grader, self.workspace, settings)
        self._dispatcher = ToolDispatcher(
            self.tool_classes, self.workspace, self.tool_handler, create_workspace
        )
        self._reward = settings.load_reward()
        self._loop_thread = loop_thread
        self._call_lock = asyncio.Lock()
        self._call_tasks: set[asyncio.Task[Any]] = set()
        self._accepts_steps = True
        self._release_task: asyncio.Task[None] | None = None
        self.workspace.start_in_background()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self.close()

    @functools.cached_property
    def tool_schemas(self) -> list[dict[str, Any]]:
        """The tools, as function-calling schemas."""
        return build_tool_schemas(self.tool_classes)

    @property
    def is_interrupted(self) -> bool:
        """Whether a fault ended the episode after a step, so that its outcome is unknown."""
        return self.stop_reason is StopReason.FAULT and self.step_count > 0

    async def step(self, action: Action) -> Observation:
        """Run one tool call. A step that ends the episode also grades it, and sets `done`.

        A malformed or failed call gives an error observation. Raise ClosedError after the end.
        """
        return await self._enqueue_call(lambda: self._run_step(action))

    async def finish(self, reason: StopReason = StopReason.SUBMIT) -> EpisodeResult:
        """End the episode and grade the workspace. A second call returns the same result."""
        if reason not in list(StopReason):
            raise build_unknown_name_error("stop reason", reason, StopReason)
        return self.result or await self._enqueue_call(
            lambda: self._grade_workspace(StopReason(reason))
        )

    async def get_patch(self) -> str:
        """Return what would be graded now, as a unified diff from the starting files."""
        return await self._enqueue_call(
            lambda: asyncio.to_thread(self.grader.create_patch, self.workspace.tree)
        )

    async def close(self) -> None:
        """Interrupt any running call and free the sandboxes and pages. It never grades."""
        with contextlib.suppress(ClosedError):  # A closed engine has closed its episodes.
            await self._loop_thread.await_coroutine(self.release_resources(), shield=True)

    def reject_new_steps(self) -> None:
        """Fail every step that has not begun, so that a client cannot postpone `finish`."""
        self._accepts_steps = False

    async def release_resources(self) -> None:
        """Do the work of `close`. It must be awaited on the engine's thread."""
        if self._release_task is None:
            self._accepts_steps = False
            self._release_task = start_background_task(self._tear_down_episode([*self._call_tasks]))
        await asyncio.shield(self._release_task)

    async def _tear_down_episode(self, call_tasks: list[asyncio.Task[Any]]) -> None:
        with self.exit_stack:
            await cancel_tasks(call_tasks)
            await self._close_tools()

    async def _close_tools(self) -> None:
        await asyncio.gather(self.tool_handler.close(), self.workspace.close())

    async def _enqueue_call(self, create_call: Callable[[], Coroutine[Any, Any, T]]) -> T:
        async def run_in_order() -> T:
            task = asyncio.current_task()
            assert task
            self._call_tasks.add(task)
            task.add_done_callback(self._call_tasks.discard)
            async with self._call_lock:
                return await create_call()

        return await self._loop_thread.await_coroutine(run_in_order(), shield=True)

    async def _run_step(self, action: Action) -> Observation:
        if self.stop_reason or not self._accepts_steps:
            raise ClosedError("the episode has ended; start another")
        self.step_count += 1
        try:
            observation, self.stop_reason = await self._dispatcher.execute_action(action)
        except UserError:  # The machine lacks something, which must not count as a `fail`.
            self.stop_reason = StopReason.FAULT
            raise
        remaining_steps = self.max_steps - self.step_count
        if not remaining_steps:
            self.stop_reason = self.stop_reason or StopReason.STEPS
        # A file name need not be UTF-8, but the stored text must be.
        text = observation.text.encode(errors="replace").decode()
        if remaining_steps in _REMINDER_STEP_COUNTS and not self.stop_reason:
            text += f"\nnote: {remaining_steps} tool calls are left; then the workspace is graded"
        observation = replace(observation, text=text, done=self.stop_reason is not None)
        for listener in self.step_listeners:
            await listener(action, observation)
        if self.stop_reason:
            await self._grade_workspace(self.stop_reason)
        return observation

    async def _grade_workspace(self, reason: StopReason) -> EpisodeResult:
        if self.result:
            return self.result
        if self._release_task:
            raise ClosedError("the episode was closed before it was graded")
        self.stop_reason = self.stop_reason or reason
        await self.workspace.stop_and_sync_files()
        closing_task = start_background_task(self._close_tools())
        try:
            self.verdict = await grade_files(
                self.grader, self.workspace.tree, self.seed, self._reward, self.stop_reason
            )
        finally:
            await asyncio.shield(closing_task)
        self.result = EpisodeResult.from_verdict(self.verdict, self.stop_reason)
        self.exit_stack.close()
        for listener in self.result_listeners:
            listener(self.result)
        return self.result
