"""coverage.json: the source lines that each trace runs on the intact app."""

import hashlib
import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Self

from pydantic import Field

from pd_gym.spec.serialization import FrozenModel, VersionedModel
from pd_gym.spec.trace import Trace

SourceLine = tuple[str, int]
"""A file path and a line number that starts at 1."""
LineRanges = Annotated[str, Field(pattern=r"^(\d{1,6}(-\d{1,6})? ?)*$")]
"""Line numbers and inclusive ranges, such as `3-7 12`."""


_ROUTE_FIELDS: dict[str, Any] = {
    "parent": True,
    "inputs": True,
    "steps": {"__all__": {"action", "on", "to", "text"}},
}


def compute_route_digest(trace: Trace | None) -> str:
    """Hash what decides the code that `trace` runs. Signals are left out."""
    route = trace.model_dump_json(include=_ROUTE_FIELDS, exclude_defaults=True) if trace else ""
    return hashlib.sha256(route.encode()).hexdigest()[:16]


class TraceLines(FrozenModel):
    """The lines that a trace runs in any variant, and that none of its ancestors runs."""

    trace: str | None = None
    """None for the start of the servers and the first page."""
    route_digest: str
    files: dict[str, LineRanges] = {}

    @classmethod
    def from_lines(cls, trace: Trace | None, lines: Iterable[SourceLine]) -> Self:
        numbers_by_file = defaultdict(list)
        for path, line_number in sorted(lines):
            numbers_by_file[path].append(line_number)
        return cls(
            trace=trace.name if trace else None,
            route_digest=compute_route_digest(trace),
            files={path: " ".join(_format_ranges(n)) for path, n in numbers_by_file.items()},
        )

    def intersects_lines(self, path: str, lines: range) -> bool:
        """Return whether any of `lines` of the file `path` ran."""
        bounds = (item.split("-") for item in self.files.get(path, "").split())
        return any(int(ends[0]) < lines.stop and int(ends[-1]) >= lines.start for ends in bounds)


class StoredCoverage(VersionedModel):
    source_digest: str = ""
    """Of the app that was measured. With another source, the coverage is ignored."""
    traces: tuple[TraceLines, ...] = ()


def _format_ranges(sorted_numbers: Iterable[int]) -> Iterator[str]:
    for _, run in itertools.groupby(enumerate(sorted_numbers), lambda item: item[1] - item[0]):
        first, *rest = (number for _, number in run)
        yield f"{first}-{rest[-1]}" if rest else str(first)
