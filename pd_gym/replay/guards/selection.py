"""Selects the guards that a submission can affect.

Every trace passes on the gold files. So a trace can fail on a submission only if it, or one of its
ancestors, runs code in which the submission differs from them.
"""

import functools
import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence

from pd_gym.languages import GRAMMARS_BY_SUFFIX, MARKUP_SUFFIXES
from pd_gym.languages.code import CodeFile
from pd_gym.masking.patch import compute_changes
from pd_gym.replay.guards.code_diff import CodeDiff, UnobservableChangeError
from pd_gym.runtime.install.digest import compute_source_digest
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.spec.catalog import App
from pd_gym.spec.coverage import TraceLines, compute_route_digest
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import Task

_MAX_FILE_GROWTH_BYTES = 128 << 10
"""A submitted file that exceeds its gold version by more than this is not parsed."""


def list_guard_candidates(app: App, task: Task) -> list[str]:
    """Return every trace that is reachable without a target of `task`, parents first.

    The deepest branches come first, since the replay of the lineage ends nearest to them.
    """
    children: dict[str | None, list[str]] = defaultdict(list)
    for trace in app.traces.values():
        if trace.name not in task.lineage:
            children[trace.parent].append(trace.name)

    def iter_descendants(name: str | None) -> Iterator[str]:
        for child in children[name]:
            yield child
            yield from iter_descendants(child)

    unmasked_stages = [None, *task.lineage[: task.lineage.index(task.targets[0])]]
    return [name for stage in reversed(unmasked_stages) for name in iter_descendants(stage)]


class GuardSelector:
    def __init__(self, installed_app: InstalledApp, task: Task, masked_files: FileTree) -> None:
        self._app = installed_app.app
        self._gold_files = installed_app.source
        self._masked_files = masked_files
        self.candidates = list_guard_candidates(self._app, task)

    def select_guards(self, files: FileTree) -> list[str]:
        """Return the candidates that `files` can affect, in order. All, if coverage cannot tell."""
        changes = compute_changes(self._gold_files, files)
        if not (changes and self.candidates):
            return []
        try:
            affected_traces = self._find_affected_traces(changes)
        except UnobservableChangeError:
            return self.candidates
        if None in affected_traces:
            return self.candidates
        return [
            name
            for name in self.candidates
            if not affected_traces.isdisjoint(self._app.get_lineage_names(name))
        ]

    @functools.cached_property
    def _coverage(self) -> Sequence[TraceLines]:
        """The stored entries that were measured with today's source and steps."""
        stored = self._app.coverage
        if not stored.traces or stored.source_digest != compute_source_digest(self._app):
            return []
        return [
            entry
            for entry in stored.traces
            if entry.route_digest == compute_route_digest(self._app.traces.get(entry.trace or ""))
        ]

    def _find_affected_traces(self, changes: dict[str, bytes | None]) -> set[str | None]:
        """Return the traces that run changed code first in their lineage, or were not measured."""
        affected_traces = {None, *self._app.traces} - {entry.trace for entry in self._coverage}
        for path, content in changes.items():
            if None in affected_traces:
                break
            if content is None or path not in self._gold_files:
                raise UnobservableChangeError(f"{path} was added or removed")
            for lines in self._find_changed_ranges(path, content):
                affected_traces |= self._find_covering_traces(path, lines)
        return affected_traces

    def _find_covering_traces(self, path: str, lines: range) -> set[str | None]:
        return {entry.trace for entry in self._coverage if entry.intersects_lines(path, lines)}

    def _find_changed_ranges(self, path: str, content: bytes) -> list[range]:
        """Return line ranges of the gold file. A trace that runs none of them is unaffected."""
        gold_content, suffix = self._gold_files[path], posixpath.splitext(path)[1]
        all_lines = range(1, gold_content.count(b"\n") + 2)
        if not self._find_covering_traces(path, all_lines):
            raise UnobservableChangeError(f"{path} has no coverage")
        if suffix in MARKUP_SUFFIXES:
            return [all_lines]
        grammar = GRAMMARS_BY_SUFFIX.get(suffix)
        if grammar is None or len(content) > len(gold_content) + _MAX_FILE_GROWTH_BYTES:
            raise UnobservableChangeError(f"{path} is not parsed")
        gold, masked, submitted = (
            CodeFile(path, version, grammar)
            for version in (gold_content, self._masked_files.get(path, b""), content)
        )
        diff = CodeDiff(
            gold,
            masked,
            submitted,
            is_covered=lambda lines: bool(self._find_covering_traces(path, lines)),
            other_files=[body for name, body in self._gold_files.items() if name != path],
        )
        return diff.find_changed_ranges()
