"""Statistics of an agent's observations, edits and checks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from pd_gym.episode.tools import definitions
from pd_gym.errors import ToolError
from pd_gym.families.program.tools import RunCall
from pd_gym.families.registry import get_all_tool_classes
from pd_gym.families.web.tools import BrowserCall, CompareCall
from pd_gym.report.analysis.restored_lines import MaskedLineIndex
from pd_gym.report.metrics.groups import filter_graded_records, group_by_field, sample_records
from pd_gym.report.metrics.statistics import compute_mean
from pd_gym.rollout.folder import Folder
from pd_gym.spec.run import Record, Turn


def parse_turn_call(turn: Turn) -> definitions.ToolArguments | None:
    """Return the tool call of `turn`, or None if its action is malformed."""
    try:
        return definitions.parse_action(turn.action, get_all_tool_classes())
    except ToolError:
        return None


@dataclass(frozen=True)
class EpisodeToolUsage:
    """Counts of one episode's successful tool calls, divided by its number of targets."""

    reference_calls_per_target: float
    current_calls_per_target: float
    edits_per_target: float
    checked_after_last_edit: bool | None
    """Whether `current` or `compare` was used after the last edit. None with no edit."""

    @classmethod
    def from_turns(cls, turns: Sequence[Turn], target_count: int) -> Self:
        reference_count = current_count = edit_count = 0
        has_checked = False
        for call in (parse_turn_call(turn) for turn in turns if not turn.error):
            if isinstance(call, BrowserCall | RunCall):
                reference_count += call.target != "current"
                current_count += call.target != "reference"
                has_checked |= call.target != "reference"
            elif isinstance(call, CompareCall):
                has_checked = True
            elif isinstance(call, definitions.EditCall | definitions.WriteCall):
                edit_count, has_checked = edit_count + 1, False
        return cls(
            reference_count / target_count,
            current_count / target_count,
            edit_count / target_count,
            has_checked if edit_count else None,
        )


@dataclass(frozen=True)
class BehaviorStats:
    """Means over the graded episodes of one depth."""

    steps: float | None
    """Steps per target."""
    tokens: float | None
    cost: float | None
    read: int
    """The number of transcripts from which the following fields are computed."""
    reference: float | None
    current: float | None
    edits: float | None
    checked: float | None
    restored: float | None


def compute_behavior_stats(
    run_directory: Folder, records: Sequence[Record], max_transcript_count: int
) -> dict[str, BehaviorStats]:
    """Return statistics by depth, reading at most `max_transcript_count` (large) transcripts."""
    graded_records, masked_line_index = (
        filter_graded_records(records),
        MaskedLineIndex(run_directory.plan()),
    )
    records_with_transcript = (
        record
        for record in graded_records
        if run_directory.get_episode_path(record, "jsonl").exists()
    )
    samples_by_depth = group_by_field(
        "depth",
        sample_records(records_with_transcript, lambda record: record.depth, max_transcript_count),
    )
    stats_by_depth = {}
    for depth, group in group_by_field("depth", graded_records).items():
        sampled_records = samples_by_depth.get(depth, [])
        tool_usages = [
            EpisodeToolUsage.from_turns(run_directory.transcript(record).turns, record.task_size)
            for record in sampled_records
        ]
        stats_by_depth[depth] = BehaviorStats(
            steps=compute_mean(record.steps / record.task_size for record in group),
            tokens=compute_mean(r.usage.prompt_tokens + r.usage.reply_tokens for r in group),
            cost=compute_mean(record.usage.cost for record in group),
            read=len(sampled_records),
            reference=compute_mean(usage.reference_calls_per_target for usage in tool_usages),
            current=compute_mean(usage.current_calls_per_target for usage in tool_usages),
            edits=compute_mean(usage.edits_per_target for usage in tool_usages),
            checked=compute_mean(usage.checked_after_last_edit for usage in tool_usages),
            restored=compute_mean(
                masked_line_index.compute_restored_fraction(record, run_directory.patch(record))
                for record in sampled_records
            ),
        )
    return stats_by_depth
