"""Run jobs on Ray workers and stream the results."""

import asyncio
import contextlib
import itertools
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import ray
from ray.exceptions import RayError, RayTaskError

from pd_gym.concurrency import get_cpu_count
from pd_gym.episode.settings import Settings, StopReason
from pd_gym.errors import UserError
from pd_gym.policies import registry
from pd_gym.policies.chat import ChatModel, ContextOverflowError, Reply
from pd_gym.policies.driver_model import DriverModel
from pd_gym.policies.journal import Pause, Unavailable
from pd_gym.policies.openai.config import EndpointConfig
from pd_gym.rollout import attempts
from pd_gym.rollout.workers import cluster
from pd_gym.rollout.workers.bundle import WorkerBundle
from pd_gym.rollout.workers.continuation import extract_saved_replies
from pd_gym.rollout.workers.episode_runner import JobResult
from pd_gym.rollout.workers.request_limiter import RequestLimiter
from pd_gym.rollout.workers.supervisor import (
    WorkerHandle,
    WorkerSupervisor,
    summarize_error,
    unwrap_ray_error,
)
from pd_gym.rollout.workers.worker import BudgetRequest, CompletionRequest, CostReport, Heartbeat
from pd_gym.sandbox.backend import get_backend
from pd_gym.spec import catalog
from pd_gym.spec.run import AgentConfig, Event, Job, Record, Transcript
from pd_gym.spec.task import Family
from pd_gym.sync_engine import get_default_engine

MAX_JOB_ATTEMPTS = 3
"""Attempts at a job whose worker is lost, before it is `ungraded`."""
STALL_TIMEOUT_SECONDS = 1800.0
"""Seconds without a message from an episode, after which its worker counts as lost."""

JobEventListener = Callable[[Job, Event], None]


@dataclass(frozen=True)
class Rollout:
    record: Record
    transcript: Transcript


def group(task: str, samples: int, seed: int = 0, number: int = 0) -> list[Job]:
    """Create `samples` jobs that share `task` and `seed`, so that their rewards are comparable."""
    return [Job(task=task, seed=seed, group=number, sample=index) for index in range(samples)]


class Pool:
    """A set of worker processes, each of which runs up to `concurrency` episodes."""

    def __init__(
        self,
        agent: AgentConfig | str,
        settings: Settings | None = None,
        server: EndpointConfig | None = None,
        workers: int | None = None,
        concurrency: int | None = None,
        address: str | None = None,
        host: DriverModel | None = None,
    ) -> None:
        """Configure the pool. An `hf:` policy uses the in-memory model `host`, if it is given."""
        self.agent = AgentConfig(policy=agent) if isinstance(agent, str) else agent
        self.settings = (settings or Settings()).resolve_reward()
        self.server = server or EndpointConfig()
        self.request_limiter = RequestLimiter()
        self._privileged = registry.is_privileged(
            registry.get_policy_factory(self.agent, self.server)
        )
        self._worker_count = workers or get_cpu_count()
        self._slots_per_worker = concurrency or (
            2 if self.agent.policy in registry.BASELINE_POLICIES else 8
        )
        self._address = address
        self._apps: tuple[str, ...] = ()
        self._request_ids = itertools.count()

        # A trainer needs one unbroken token sequence from `host`, which a replay cannot give.
        self._replays_saved_replies = host is None
        get_backend(self.settings.sandbox)
        self._driver_model = host or registry.load_driver_model(
            self.agent, self.settings.screenshots
        )

    @contextlib.contextmanager
    def started(self, apps: Iterable[str], family: Family = "repair") -> Iterator[Self]:
        """Install `apps`, then keep workers for their tasks alive until the block exits."""
        sandbox, self._apps = self.settings.sandbox, tuple(dict.fromkeys(apps))
        engine = get_default_engine()
        for name in self._apps:
            engine.install_source(name, family, sandbox)
        bundle = WorkerBundle(self.agent, self.server, self.settings, self._apps, family)
        with cluster.connect_cluster(self._address, self._worker_count) as proxy_variables:
            bundle = (
                bundle.pack_files()
                if proxy_variables is None
                else replace(bundle, environment_variables=proxy_variables)
            )
            self._supervisor = WorkerSupervisor(bundle, self._worker_count, self._slots_per_worker)
            try:
                engine.run_coroutine(self._supervisor.start_workers())
                yield self
            finally:
                self._apps = ()
                engine.run_coroutine(self._supervisor.close())

    def stream(
        self,
        jobs: Iterable[Job],
        listener: JobEventListener | None = None,
        load_events: Callable[[Job], Sequence[Event]] = lambda _: (),
    ) -> Generator[Rollout, None, None]:
        """Yield each job's result on completion. Raise `Pause` if the request limiter closes.

        `load_events` returns the events of a job's earlier attempts, so that it can be continued.
        """
        loop_thread = get_default_engine().loop_thread
        admitted_jobs = itertools.takewhile(lambda _: not self.request_limiter.close_reason, jobs)
        coroutines = (self.run_job(job, listener, load_events(job)) for job in admitted_jobs)
        yield from loop_thread.iterate_completed(
            coroutines, self._worker_count * self._slots_per_worker
        )
        if self.request_limiter.close_reason:
            raise Pause(self.request_limiter.close_reason)

    async def run_job(
        self, job: Job, listener: JobEventListener | None = None, saved_events: Sequence[Event] = ()
    ) -> Rollout:
        """Run one job. It must be awaited on the thread of the default engine."""
        task = catalog.get_task(job.task)
        if task.app not in self._apps:
            raise UserError(f"cannot run {task.id}: the pool was not started for app {task.app!r}")
        events = list(saved_events)

        def handle_event(event: Event) -> None:
            events.append(event)
            if listener:
                listener(job, event)

        is_loss_unrecorded = False
        for _ in range(MAX_JOB_ATTEMPTS):
            saved_replies = extract_saved_replies(events) if self._replays_saved_replies else []
            async with self._supervisor.acquire_slot() as worker:
                try:
                    record = await self._attempt_job(worker, job, saved_replies, handle_event)
                    break
                except (RayError, TimeoutError) as error:
                    if isinstance(unwrap_ray_error(error), UserError):
                        raise unwrap_ray_error(error) from None
                    if not isinstance(error, RayTaskError):
                        worker.disconnected.set()
                    error_message = summarize_error(error)
                    is_loss_unrecorded |= not attempts.count_steps(events)
        else:
            record = self._create_lost_record(job, attempts.count_steps(events), error_message)
        transcript = Transcript.from_events(events)
        # A user's `play` can make decisions before its first step reaches the driver.
        has_hidden_state = not (
            transcript.contexts or self.agent.policy in registry.BASELINE_POLICIES
        )
        restarted = attempts.has_discarded_actions(events) or (
            is_loss_unrecorded and has_hidden_state
        )
        record = record.model_copy(update={"restarted": restarted})
        return Rollout(attempts.discard_interrupted_verdict(record), transcript)

    def _create_lost_record(self, job: Job, step_count: int, error_message: str) -> Record:
        reason = f"the worker was lost in all {MAX_JOB_ATTEMPTS} attempts"
        return Record.from_verdict(
            job,
            catalog.get_task(job.task),
            attempts.create_ungraded_verdict(reason),
            policy=self.agent.policy,
            privileged=self._privileged,
            stop_reason=str(StopReason.FAULT),
            steps=step_count,
            error=error_message,
        )

    async def _attempt_job(
        self,
        worker: WorkerHandle,
        job: Job,
        saved_replies: Sequence[Reply],
        handle_event: Callable[[Event], None],
    ) -> Record:
        request_id = next(self._request_ids)
        batches: Any = worker.actor.run_job.remote(
            request_id, job, saved_replies, STALL_TIMEOUT_SECONDS / 10
        )
        reserved_cost: float | None = None
        stack = contextlib.ExitStack()
        try:
            model = self._driver_model and stack.enter_context(
                self._driver_model.open_conversation(job)
            )
            while True:
                async with asyncio.timeout(STALL_TIMEOUT_SECONDS):
                    batch = await (await anext(batches))
                for message in batch:
                    match message:
                        case BudgetRequest(max_cost):
                            refusal = await self.request_limiter.reserve_budget(max_cost)
                            reserved_cost = None if refusal else max_cost
                            worker.actor.deliver_budget_response.remote(request_id, refusal)
                        case CostReport(cost):
                            max_cost, reserved_cost = reserved_cost or 0, None
                            self.request_limiter.report_cost(max_cost, cost)
                        case CompletionRequest():
                            assert model
                            worker.actor.deliver_model_reply.remote(
                                request_id, await _complete_request(model, message)
                            )
                        case JobResult(record, pause_run):
                            if pause_run:
                                self.request_limiter.close(record.error)
                            return record
                        case Heartbeat():
                            pass
                        case _:
                            handle_event(message)
        except BaseException:
            if ray.is_initialized():
                ray.cancel(batches)
            raise
        finally:
            stack.close()
            if reserved_cost is not None:
                self.request_limiter.report_cost(reserved_cost, reserved_cost)


async def _complete_request(model: ChatModel, request: CompletionRequest) -> Reply | Exception:
    """Return the reply, or an exception that the worker raises as if the model were local."""
    try:
        return await model.complete(request.messages, request.tools)
    except (ContextOverflowError, Unavailable) as error:
        return error
    except Exception as error:  # A worker may be unable to import the exception's class.
        return RuntimeError(summarize_error(error))
