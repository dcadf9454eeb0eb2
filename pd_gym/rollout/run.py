"""Start or resume a run in a run directory."""

import contextlib
from collections.abc import Generator, Sequence
from pathlib import Path

from pd_gym.errors import UserError
from pd_gym.policies.journal import Pause
from pd_gym.rollout import plan
from pd_gym.rollout.censoring import load_started_episodes
from pd_gym.rollout.folder import Folder
from pd_gym.rollout.pool import Pool
from pd_gym.rollout.schedule import JobSchedule
from pd_gym.rollout.workers.request_limiter import RequestLimiter
from pd_gym.spec import serialization
from pd_gym.spec.run import Record
from pd_gym.spec.task import Task


class Run:
    def __init__(
        self,
        out: Path | str,
        pool: Pool,
        tasks: Sequence[Task],
        samples: int = 1,
        seed: int = 0,
        limit: int | None = None,
        curriculum: str | None = None,
    ) -> None:
        """Build the plan. `play` starts and stops `pool`."""
        self.folder = Folder(out)
        self.pool = pool
        self.plan = plan.build_plan(
            pool.agent, pool.settings, tasks, samples, seed, limit, curriculum
        )
        self.stopped = ""
        """The reason that the last `play` left jobs pending, or ""."""

    def play(
        self,
        max_cost: float | None = None,
        per_minute: float | None = None,
        until_passed: int | None = None,
    ) -> Generator[Record, None, None]:
        """Yield the directory's graded records, then each new record after it is saved."""
        pool, run_directory = self.pool, self.folder
        has_cost_limit = max_cost is not None or pool.agent.episode_cost
        if has_cost_limit and pool.agent.policy.startswith("openai:") and not pool.server.prices:
            raise UserError("a cost limit needs --prices, to compute the maximum cost of a request")
        with run_directory.open_run(self.plan):
            pool.request_limiter = RequestLimiter(
                max_cost, per_minute, run_directory.read_total_cost(), run_directory.append_charge
            )
            schedule = JobSchedule(self.plan, until_passed, run_directory.read_retried_records())
            schedule.restore_records(load_started_episodes(run_directory))
            yield from run_directory.records()
            if next(schedule.iterate_pending_jobs(), None):
                with pool.started(self.plan.apps, self.plan.family), contextlib.suppress(Pause):
                    while next(schedule.iterate_pending_jobs(), None):
                        yield from self._run_scheduled_jobs(schedule)
        self.stopped = pool.request_limiter.close_reason
        if not self.stopped and until_passed and schedule.pass_count < until_passed:
            self.stopped = f"{schedule.pass_count} passed, and a whole round of tasks added none"

    def _run_scheduled_jobs(self, schedule: JobSchedule) -> Generator[Record, None, None]:
        jobs = schedule.iterate_pending_jobs()
        rollouts = self.pool.stream(jobs, self.folder.record_event, self.folder.read_events)
        with contextlib.closing(rollouts):
            for rollout in rollouts:
                self.folder.append_record(rollout.record)
                schedule.observe_record(rollout.record)
                if schedule.teacher:
                    serialization.save_model(
                        schedule.teacher.progress, self.folder.path / "curriculum.json"
                    )
                yield rollout.record
