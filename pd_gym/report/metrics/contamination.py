"""Data that a model may have seen before a run: training episodes and public code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pd_gym.report.metrics.groups import group_by_key
from pd_gym.report.metrics.scores import Score
from pd_gym.spec import catalog
from pd_gym.spec.run import Record


@dataclass(frozen=True)
class TrainingOverlap:
    """The overlap with a training run. Tasks of an app share code, so all of them are exposed."""

    training: str
    apps: list[str]
    played: int
    same: int
    """The number of evaluated tasks that the training run also used."""
    exposed: int
    """The number of evaluated tasks whose app the training run used."""

    @classmethod
    def from_records(
        cls, records: Sequence[Record], name: str, training_records: Sequence[Record]
    ) -> Self:
        app_by_task = {record.task: record.app for record in records}
        apps = {record.app for record in training_records} & set(app_by_task.values())
        shared_tasks = app_by_task.keys() & {record.task for record in training_records}
        exposed_count = sum(app in apps for app in app_by_task.values())
        return cls(name, sorted(apps), len(app_by_task), len(shared_tasks), exposed_count)


def compute_scores_by_origin(records: Sequence[Record]) -> dict[str, Score]:
    """Score third-party and bundled apps separately. Omit apps that are not in the catalog."""
    apps = catalog.get_apps()
    groups = group_by_key(
        (record for record in records if record.app in apps),
        lambda record: "public" if apps[record.app].manifest.is_third_party else "written here",
    )
    return {origin: Score.from_records(groups[origin]) for origin in sorted(groups)}
