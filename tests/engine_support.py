"""Access to the default engine's internals, for synchronous tests."""

from collections.abc import Coroutine, Iterable
from contextlib import AbstractAsyncContextManager
from typing import Any, TypeVar

from pd_gym.episode.settings import Settings
from pd_gym.families.resources import EngineResources
from pd_gym.grading.grader import Grader
from pd_gym.pipeline.recorder import TraceRecorder
from pd_gym.policies.journal import EventLog
from pd_gym.rollout.plan import get_provenance_fields
from pd_gym.rollout.workers.episode_runner import EpisodeRunner, JobResult
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.session.browser_session import BrowserSession
from pd_gym.spec.run import Job
from pd_gym.spec.task import Task
from pd_gym.sync_engine import get_default_engine

T = TypeVar("T")


def run_coroutine(coroutine: Coroutine[Any, Any, T]) -> T:
    return get_default_engine().run_coroutine(coroutine)


def get_resources() -> EngineResources:
    return get_default_engine().resources


def get_grader(task: Task | str) -> Grader:
    return get_default_engine().get_grader(task)


def create_recorder(installed_app: InstalledApp) -> TraceRecorder:
    return TraceRecorder(installed_app, get_resources())


def open_pooled_session(
    installed_app: InstalledApp, idle_timeout_ms: int = 0
) -> AbstractAsyncContextManager[BrowserSession]:
    return get_resources().session_factory.open_pooled_session(installed_app, idle_timeout_ms)


def run_job(
    runner: EpisodeRunner, job: Job, event_log: EventLog, settings: Settings | None = None
) -> JobResult:
    """Do in this process what a Ray worker does for `job`."""
    with get_default_engine().open_episode(job.task, job.seed, settings) as episode:
        return run_coroutine(runner.run_episode(episode.async_episode, job, event_log))


def get_app_digests(names: Iterable[str]) -> dict[str, str]:
    return get_provenance_fields(names)["apps"]
