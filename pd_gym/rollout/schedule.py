"""The pending jobs of a run. All state is derived from the plan and the records."""

import itertools
import random
from collections.abc import Iterable, Iterator

from pd_gym.curriculum.teacher import Teacher
from pd_gym.rollout.pool import group
from pd_gym.spec import catalog
from pd_gym.spec.run import UNFINISHED, Job, Plan, Record


class JobSchedule:
    def __init__(
        self, plan: Plan, until_passed: int | None, retried_records: Iterable[Record]
    ) -> None:
        self.plan = plan
        self.pass_count = 0
        self._target_pass_count = until_passed
        self._tasks = {name: catalog.get_task(name) for name in plan.tasks}
        self._observed_records: dict[str, Record] = {}
        self.teacher: Teacher | None = None
        self._rebuild_teacher()
        self._started_group_tasks = {record.group: record.task for record in retried_records}
        self._recorded_keys: set[str] = set()
        self._group_count_at_last_pass = 0

    def restore_records(self, records: Iterable[Record]) -> None:
        """Observe the started episodes of a resumed run, in the order in which they started.

        The order of completion would put short episodes first and interrupted ones last.
        """
        for record in sorted(records, key=lambda record: (record.group, record.sample)):
            if record.task in self._tasks:
                self.observe_record(record)

    def observe_record(self, record: Record) -> None:
        self._started_group_tasks[record.group] = record.task
        if record.stop_reason != UNFINISHED:
            self._recorded_keys.add(record.key)
        if record.outcome == "pass":
            self.pass_count += 1
            self._group_count_at_last_pass = max(self._group_count_at_last_pass, record.group + 1)
        replaces_unfinished = record.key in self._observed_records
        self._observed_records[record.key] = record
        if replaces_unfinished:
            self._rebuild_teacher()
        else:
            self._update_teacher(record)

    def iterate_pending_jobs(self) -> Iterator[Job]:
        """Yield the pending jobs. Consume lazily: a curriculum and `until_passed` use new records.

        A started group is always completed, with its original task and seed.
        """
        for group_index in itertools.count():
            if group_index not in self._started_group_tasks and not self._can_start_group(
                group_index
            ):
                if group_index > max(self._started_group_tasks, default=0):
                    return
                continue
            seed = random.Random(f"group {self.plan.seed} {group_index}").randrange(1 << 31)
            task = self._started_group_tasks.get(group_index) or self._select_task(
                group_index, seed
            )
            for job in group(task, self.plan.samples, seed, group_index):
                if job.key not in self._recorded_keys:
                    yield job

    def _rebuild_teacher(self) -> None:
        if self.plan.curriculum:
            self.teacher = Teacher(self.plan.curriculum, list(self._tasks.values()))
            for record in self._observed_records.values():
                self._update_teacher(record)

    def _update_teacher(self, record: Record) -> None:
        if self.teacher:
            task = self._tasks[record.task]
            self.teacher.observe(task, record.outcome, interrupted=record.is_censored)

    def _can_start_group(self, group_index: int) -> bool:
        """Check the group limit. `until_passed` stops after `plan.groups` groups with no pass."""
        if self._target_pass_count is None:
            return group_index < self.plan.groups
        return (
            self.pass_count < self._target_pass_count
            and group_index < self._group_count_at_last_pass + self.plan.groups
        )

    def _select_task(self, group_index: int, seed: int) -> str:
        if self.teacher:
            return self.teacher.draw(seed).id
        return self.plan.tasks[group_index % len(self.plan.tasks)]
