"""The Ray actor, which runs concurrent episodes and streams their events to the driver."""

import asyncio
import contextlib
import copy
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pd_gym.concurrency import start_background_task
from pd_gym.engine import Engine
from pd_gym.policies import driver_model, registry
from pd_gym.policies.chat import ChatPolicy, Reply
from pd_gym.policies.journal import EventLog, Unavailable, UsageRecord
from pd_gym.rollout.workers.bundle import WorkerBundle
from pd_gym.rollout.workers.continuation import ReplayingModel
from pd_gym.rollout.workers.episode_runner import EpisodeRunner, JobResult
from pd_gym.spec.run import Event, Job, Message
from pd_gym.temp_directory import TempDirectory


@dataclass(frozen=True)
class BudgetRequest:
    """A request that blocks its episode until the driver calls `deliver_budget_response`."""

    max_cost: float


@dataclass(frozen=True)
class CostReport:
    cost: float


@dataclass(frozen=True)
class CompletionRequest:
    """A request to the driver's model, which responds through `deliver_model_reply`."""

    messages: Sequence[Message]
    tools: list[dict[str, Any]]


@dataclass(frozen=True)
class Heartbeat:
    """A message sent during grading, which emits no event and can be slow."""


WorkerMessage = Event | Heartbeat | BudgetRequest | CostReport | CompletionRequest | JobResult


class _DriverChannel(EventLog):
    """An event log that sends to the driver. It is used only on the engine's event loop."""

    def __init__(self) -> None:
        super().__init__()
        self._outgoing_messages: asyncio.Queue[WorkerMessage | None] = asyncio.Queue()
        self._request_lock = asyncio.Lock()
        self.budget_responses: asyncio.Queue[str] = asyncio.Queue()
        self.model_replies: asyncio.Queue[Reply | Exception] = asyncio.Queue()

    def record_event(self, event: Event) -> None:
        self._outgoing_messages.put_nowait(event)

    def send_heartbeat(self) -> None:
        self._outgoing_messages.put_nowait(Heartbeat())

    def end_stream(self) -> None:
        self._outgoing_messages.put_nowait(None)

    async def read_batch(self) -> list[WorkerMessage | None]:
        """Return all queued messages, waiting for at least one. None ends the stream."""
        first_message = await self._outgoing_messages.get()
        return [
            first_message,
            *(self._outgoing_messages.get_nowait() for _ in range(self._outgoing_messages.qsize())),
        ]

    @contextlib.asynccontextmanager
    async def meter_request(self, max_cost: float = 0) -> AsyncIterator[UsageRecord]:
        async with self._request_lock, super().meter_request(max_cost) as usage_record:
            yield usage_record

    async def complete(self, messages: Sequence[Message], tools: list[dict[str, Any]]) -> Reply:
        self._outgoing_messages.put_nowait(CompletionRequest(messages, tools))
        if isinstance(reply := await self.model_replies.get(), Exception):
            raise reply
        return reply

    async def _reserve_budget(self, max_cost: float) -> None:
        self._outgoing_messages.put_nowait(BudgetRequest(max_cost))
        if refusal := await self.budget_responses.get():
            raise Unavailable(refusal)

    def _report_cost(self, cost: float) -> None:
        self._outgoing_messages.put_nowait(CostReport(cost))


class RolloutWorker:
    def __init__(self) -> None:
        self._engine = Engine()
        self._bundle_directory = TempDirectory()
        self._channels: dict[int, _DriverChannel] = {}

    async def load_bundle(self, bundle: WorkerBundle) -> None:
        bundle.apply_to_process(self._bundle_directory.path)
        for name in bundle.apps:
            await self._engine.install_source(name, bundle.family, bundle.settings.sandbox)
        create_policy = registry.get_policy_factory(bundle.agent, bundle.endpoint_config)
        self._settings = bundle.settings
        self._episode_runner = EpisodeRunner(
            bundle.agent.policy, create_policy(), registry.is_privileged(create_policy)
        )

    async def run_job(
        self, request_id: int, job: Job, saved_replies: Sequence[Reply], heartbeat_seconds: float
    ) -> AsyncIterator[list[WorkerMessage]]:
        channel = self._channels[request_id] = _DriverChannel()
        loop_thread = self._engine.loop_thread
        result_future = loop_thread.submit_coroutine(
            self._run_episode(job, saved_replies, channel, heartbeat_seconds)
        )
        try:
            while True:
                batch = await loop_thread.await_coroutine(channel.read_batch())
                yield [message for message in batch if message is not None]
                if batch[-1] is None:
                    break
            yield [await asyncio.wrap_future(result_future)]
        finally:
            result_future.cancel()
            del self._channels[request_id]

    async def deliver_budget_response(self, request_id: int, refusal: str) -> None:
        if channel := self._channels.get(request_id):
            await self._engine.loop_thread.await_coroutine(channel.budget_responses.put(refusal))

    async def deliver_model_reply(self, request_id: int, reply: Reply | Exception) -> None:
        if channel := self._channels.get(request_id):
            await self._engine.loop_thread.await_coroutine(channel.model_replies.put(reply))

    async def wait_forever(self) -> None:
        """Never return, so that the caller gets an error as soon as this process dies."""
        await asyncio.Event().wait()

    async def close(self) -> None:
        self._bundle_directory.close()
        await self._engine.close()

    async def _run_episode(
        self,
        job: Job,
        saved_replies: Sequence[Reply],
        channel: _DriverChannel,
        heartbeat_seconds: float,
    ) -> JobResult:
        """Run `job` on the engine's loop, so that heartbeats stop if a policy blocks that loop."""

        async def send_heartbeats() -> None:
            while True:
                await asyncio.sleep(heartbeat_seconds)
                if episode.stop_reason and not episode.result:
                    channel.send_heartbeat()

        runner = self._episode_runner
        if isinstance(runner.policy, ChatPolicy):
            policy = copy.copy(runner.policy)  # Concurrent episodes share the original.
            policy.model = ReplayingModel(policy.model, saved_replies, channel)
            runner = replace(runner, policy=policy)
        driver_model.DRIVER_CONVERSATION.set(channel)
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(channel.end_stream)
            async with self._engine.open_episode(job.task, job.seed, self._settings) as episode:
                cleanup.callback(start_background_task(send_heartbeats()).cancel)
                return await runner.run_episode(episode, job, channel)
