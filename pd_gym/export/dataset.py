"""Select episodes of a run, and write them as a dataset."""

import contextlib
import itertools
import json
from collections import Counter
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pd_gym.errors import UserError, build_unknown_name_error
from pd_gym.export import conversations
from pd_gym.export.conversations import (
    ExportSkipError,
    MessageContext,
    build_openai_messages,
    build_trl_messages,
    convert_to_content_parts,
)
from pd_gym.report import output
from pd_gym.report.metrics.groups import group_by_field
from pd_gym.report.summary import LoadedRun
from pd_gym.spec import catalog, images
from pd_gym.spec.run import Message, Record
from pd_gym.spec.task import Family, Suite

DatasetRow = dict[str, Any]


@dataclass(frozen=True)
class ExportFilter:
    min_reward: float | None = None
    """None requires a pass. The rejected side of a preference pair is exempt."""
    depth_range: tuple[int, int] | None = None
    task_ids: Set[str] | None = None
    include_privileged: bool = False
    """Whether episodes of a privileged policy are exported."""
    held_out_apps: Set[str] = frozenset()
    """Apps that are reserved for testing."""

    def restrict_tasks(self, apps: Sequence[str], suite: str | None, family: Family) -> Self:
        """Return a copy limited to `apps` and `suite`. With neither, exclude the `test` suite."""
        if apps or suite:
            return replace(
                self, task_ids={task.id for task in catalog.tasks(apps, None, suite, family)}
            )
        return replace(
            self, held_out_apps=set(catalog.load_preset(Suite, "curricula/suites", "test").apps)
        )

    def get_exclusion_reason(self, record: Record) -> str:
        if record.outcome == "ungraded":
            return "ungraded episodes"
        if record.app in self.held_out_apps:
            return "episodes of apps in the suite test (see --suite)"
        if self.depth_range and not self.depth_range[0] <= record.depth <= self.depth_range[1]:
            return "episodes at other depths"
        if self.task_ids is not None and record.task not in self.task_ids:
            return "episodes of other tasks"
        if record.privileged and not self.include_privileged:
            return "privileged episodes (see --privileged)"
        return ""

    def get_low_reward_reason(self, record: Record) -> str:
        if self.min_reward is None:
            return "" if record.outcome == "pass" else "failed episodes (see --min-reward)"
        return "" if record.reward >= self.min_reward else "episodes below --min-reward"


class DatasetExporter:
    """A single-use exporter. `write_dataset` sets `row_count` and `skip_counts`."""

    def __init__(self, run: LoadedRun, export_filter: ExportFilter) -> None:
        self._run = run
        self._filter = export_filter
        self.row_count = 0
        self.skip_counts: Counter[str] = Counter()

    @property
    def skip_summary(self) -> str:
        return ", ".join(f"{count} {reason}" for reason, count in self.skip_counts.most_common())

    def write_dataset(self, format_name: str, path: Path) -> None:
        rows_by_format = {
            "trl": self._generate_supervised_rows(self._build_trl_row),
            "openai": self._generate_supervised_rows(self._build_openai_row),
            "preference": self._generate_preference_rows(),
        }
        if format_name not in rows_by_format:
            raise build_unknown_name_error("format", format_name, rows_by_format)
        output.write_output_file(path, self._serialize_rows(rows_by_format[format_name]))

    def _serialize_rows(self, rows: Iterator[DatasetRow]) -> Iterator[str]:
        for row in rows:
            self.row_count += 1
            yield json.dumps({**row, "tools": self._run.plan.tools}, ensure_ascii=False) + "\n"
        if not self.row_count:
            raise UserError(f"{self._run.name} gives no rows; left out: {self.skip_summary}")

    def _build_trl_row(self, context: MessageContext) -> DatasetRow:
        messages = build_trl_messages(context)
        if not self._run.plan.screenshots:
            return {"messages": messages}
        names = [name for message in messages for name in images.get_image_urls(message)]
        paths = list(map(self._run.directory.screenshot_store.resolve_path, names))
        return {
            "messages": convert_to_content_parts(messages, lambda _: {"type": "image"}),
            "images": paths,
        }

    def _build_openai_row(self, context: MessageContext) -> DatasetRow:
        return {"messages": build_openai_messages(context, self._run.directory.screenshot_store)}

    def _build_preference_messages(self, context: MessageContext) -> list[Message]:
        """Build messages with inline image paths, since a pair has no image column per side."""
        messages, screenshot_store = (
            build_trl_messages(context),
            self._run.directory.screenshot_store,
        )
        if not self._run.plan.screenshots:
            return messages
        return convert_to_content_parts(
            messages, lambda name: {"type": "image", "image": screenshot_store.resolve_path(name)}
        )

    def _generate_supervised_rows(
        self, build_row: Callable[[MessageContext], DatasetRow]
    ) -> Iterator[DatasetRow]:
        for record in self._filter_records():
            with self._count_skips():
                if reason := self._filter.get_low_reward_reason(record):
                    raise ExportSkipError(reason)
                for context in self._load_contexts(record):
                    with self._count_skips():
                        yield build_row(context)

    def _generate_preference_rows(self) -> Iterator[DatasetRow]:
        """Pair each group's best and worst episodes, then the next two, while ranks differ."""
        for group in group_by_field("group", self._filter_records()).values():
            candidates = []
            for record in sorted(group, key=_get_ranking_key):
                with self._count_skips():
                    candidates.append((record, *self._split_prompt_and_completion(record)))
            while len(candidates) > 1:
                (worst, _, rejected), (best, prompt, chosen) = candidates[0], candidates[-1]
                if _get_ranking_key(best) == _get_ranking_key(
                    worst
                ) or self._filter.get_low_reward_reason(best):
                    break
                yield {"prompt": prompt, "chosen": chosen, "rejected": rejected}
                candidates = candidates[1:-1]
            self.skip_counts.update("episodes with no partner in their group" for _ in candidates)

    def _split_prompt_and_completion(self, record: Record) -> tuple[list[Message], list[Message]]:
        """Return the messages before the first reply, and the remaining messages."""
        context, *later_contexts = self._load_contexts(record)
        if later_contexts:
            raise ExportSkipError("episodes with more than one context")
        prompt_length = len(list(itertools.takewhile(lambda event: not event.sampled, context)))
        return self._build_preference_messages(
            context[:prompt_length]
        ), self._build_preference_messages(context[prompt_length:])

    def _filter_records(self) -> Iterator[Record]:
        for record in sorted(self._run.records, key=lambda r: (r.group, r.sample)):
            if reason := self._filter.get_exclusion_reason(record):
                self.skip_counts[reason] += 1
            else:
                yield record

    def _load_contexts(self, record: Record) -> Sequence[MessageContext]:
        return conversations.extract_contexts(
            self._run.plan, record, self._run.directory.transcript(record)
        )

    @contextlib.contextmanager
    def _count_skips(self) -> Iterator[None]:
        try:
            yield
        except ExportSkipError as reason:
            self.skip_counts[str(reason)] += 1


def _get_ranking_key(record: Record) -> tuple[float, bool]:
    """Rank by reward, then outcome: a repair that fails a guard can have a full chain reward."""
    return record.reward, record.outcome == "pass"
