"""Group and sample a run's records."""

import hashlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from typing import TypeVar

from pd_gym.curriculum.order import interleave_queues
from pd_gym.spec.run import Record

K = TypeVar("K", bound=Hashable)


def filter_graded_records(records: Iterable[Record]) -> list[Record]:
    return [record for record in records if record.outcome != "ungraded"]


def get_lineage_key(record: Record) -> Hashable:
    """Return the cluster key. Tasks of a lineage are correlated at any depth and scope."""
    return record.app, record.lineage


def group_by_key(records: Iterable[Record], key: Callable[[Record], K]) -> dict[K, list[Record]]:
    groups: dict[K, list[Record]] = defaultdict(list)
    for record in records:
        groups[key(record)].append(record)
    return dict(groups)


def group_by_field(field: str, records: Iterable[Record]) -> dict[str, list[Record]]:
    """Group `records` by the value of `field`, sorted by that value."""
    groups = group_by_key(records, lambda record: getattr(record, field))
    return {str(value): groups[value] for value in sorted(groups)}


def sample_records(
    records: Iterable[Record], key: Callable[[Record], K], count: int
) -> list[Record]:
    """Sample `count` records round-robin by `key`, independently of the completion order."""
    shuffled = sorted(records, key=lambda r: hashlib.sha256(f"{r.task} {r.key}".encode()).digest())
    return interleave_queues(group_by_key(shuffled, key).values())[:count]
