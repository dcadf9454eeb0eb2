"""Statistics as text tables, for the terminal and the HTML page."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from pd_gym.report.analysis.failures import FAILURE_CAUSES
from pd_gym.report.metrics.scores import PairedScores, Score
from pd_gym.report.metrics.statistics import Estimate
from pd_gym.report.summary import Comparison, Summary

TOTAL_ROW_LABEL = "all"


@dataclass(frozen=True)
class ReportTable:
    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""


def format_percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}".replace(".0%", "%")


def format_number(value: float | None) -> str:
    return "-" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_interval(estimate: Estimate, sign: str = "") -> str:
    if estimate.low is None or estimate.high is None:
        return ""
    return f"[{100 * estimate.low:{sign}.0f}, {100 * estimate.high:{sign}.0f}]"


def format_mean(estimate: Estimate) -> str:
    """Format the mean as a percentage, or its bounds if censored episodes leave it unknown."""
    if estimate.mean is None and estimate.minimum is not None:
        return f"{format_percent(estimate.minimum)} to {format_percent(estimate.maximum)}"
    return format_percent(estimate.mean)


def format_proportion(estimate: Estimate) -> str:
    return f"{format_mean(estimate)} {format_interval(estimate)}".strip()


def format_percentage_points(estimate: Estimate) -> str:
    values = [estimate.minimum, estimate.maximum] if estimate.mean is None else [estimate.mean]
    text = " to ".join(f"{100 * value:+.1f}" for value in values if value is not None) or "-"
    return f"{text} {format_interval(estimate, '+')}".strip()


def format_censoring_note(score: Score) -> str:
    """Explain how the censored episodes of `score` are counted, or return "" if it has none."""
    if not score.censored:
        return ""
    return (
        f"{score.censored} interrupted episodes have an unknown outcome. A range counts them as "
        "failed and as passed; a single figure counts them as failed."
    )


def build_score_table(
    title: str, field: str, scores: Mapping[str, Score], show_intervals: bool = True
) -> ReportTable:
    def format_cell(estimate: Estimate) -> str:
        return format_proportion(estimate) if show_intervals else format_mean(estimate)

    extra_columns = [
        name
        for name in ("workflows", "visual")
        if any(getattr(score, name) is not None for score in scores.values())
    ]
    rows = [
        (
            name,
            str(score.episodes),
            format_cell(score.success),
            format_cell(score.chain),
            *(format_percent(getattr(score, column)) for column in extra_columns),
            format_percent(score.ungraded),
        )
        for name, score in scores.items()
    ]
    return ReportTable(
        title, (field, "episodes", "success", "chain", *extra_columns, "ungraded"), rows
    )


def build_run_tables(run: Summary) -> list[ReportTable]:
    """Return the non-empty tables of `run`. A breakdown with one row only repeats the total."""
    fields = {"depth": run.depth} if run.family == "repair" else {}
    (main_field, main_scores), *other_breakdowns = {
        **fields,
        "app": run.app,
        "origin": run.origin,
        "scope": run.scope,
    }.items()
    tables = [
        build_score_table(
            f"By {main_field}", main_field, {**main_scores, TOTAL_ROW_LABEL: run.overall}
        ),
        *(
            build_score_table(f"By {field}", field, scores)
            for field, scores in other_breakdowns
            if len(scores) > 1
        ),
        _build_pass_at_k_table(run),
        ReportTable(
            "Depth on matched lineages",
            ("depth", "pairs", "at depth 1", "at this depth", "change", "chain change"),
            _build_paired_rows(run.matched),
            "A pair is one lineage and scope that was played at both depths.",
        ),
        _build_failure_table(run),
        _build_behavior_table(run),
        _build_resource_usage_table(run),
        ReportTable(
            "Stop reasons",
            ("reason", "episodes", "share"),
            [
                (reason, str(count), format_percent(count / run.overall.episodes))
                for reason, count in run.stop_reasons.items()
            ],
        ),
    ]
    return [table for table in tables if table.rows]


def build_comparison_table(comparison: Comparison) -> ReportTable:
    overall = comparison.overall
    note = f"Better on {overall.better} of {overall.pairs} tasks, and worse on {overall.worse}."
    if overall.success.minimum is not None:
        note += " Some episodes were interrupted; a range covers all their possible outcomes."
    if comparison.differs:
        note += f" The runs also differ in {', '.join(comparison.differs)}."
    header = ("depth", "tasks", "first", "second", "change", "chain change")
    title = f"From {comparison.first} to {comparison.second}"
    return ReportTable(
        title, header, _build_paired_rows({**comparison.depth, TOTAL_ROW_LABEL: overall}), note
    )


def build_remarks(run: Summary) -> list[str]:
    """Return the warnings and notes that accompany the scores of `run`."""
    token_text = f"{run.prompt_tokens:,} prompt tokens, {run.cached_tokens:,} of them cached"
    conditional_remarks = [
        (run.privileged, "The policy is privileged: it read the traces or the gold patch."),
        (
            run.overall.episodes < run.planned,
            f"{run.overall.episodes} of {run.planned} planned episodes have ended.",
        ),
        (run.overall.censored, format_censoring_note(run.overall)),
        (run.retried, f"{run.retried} ungraded attempts were set aside by a resume."),
        (
            run.prompt_tokens or run.reply_tokens,
            f"{token_text}; {run.reply_tokens:,} reply tokens.",
        ),
        (run.cost, f"The run cost {format_number(run.cost)}."),
    ]
    warnings = [
        f"Warning: {overlap.exposed} of {overlap.played} tasks are of apps that {overlap.training} "
        f"trained on ({', '.join(overlap.apps)}), "
        f"and it played {overlap.same} of those very tasks."
        for overlap in run.overlaps
    ]
    return warnings + [text for applies, text in conditional_remarks if applies]


def _build_paired_rows(pairs: Mapping[str, PairedScores]) -> list[tuple[str, ...]]:
    return [
        (
            name,
            str(pair.pairs),
            format_percent(pair.first),
            format_percent(pair.second),
            format_percentage_points(pair.success),
            format_percentage_points(pair.chain),
        )
        for name, pair in pairs.items()
    ]


def _build_pass_at_k_table(run: Summary) -> ReportTable:
    rows = [
        (
            k,
            str(scores.tasks),
            format_proportion(scores.pass_at_k),
            format_proportion(scores.pass_all_k),
        )
        for k, scores in run.k.items()
    ]
    note = "pass@k: one or more of k episodes pass. pass^k: all of them do."
    header = ("k", "tasks", "pass@k", "pass^k")
    return ReportTable("Repeated attempts", header, rows if len(rows) > 1 else [], note)


def _build_failure_table(run: Summary) -> ReportTable:
    rows = [
        (
            name,
            str(stats.episodes),
            format_percent(stats.explored),
            str(stats.failed),
            *map(format_percent, stats.causes.values()),
        )
        for name, stats in run.failures.items()
        if name == TOTAL_ROW_LABEL or len(run.failures) > 2
    ]
    header = (
        "app",
        "sampled",
        "explored",
        "failed",
        *(cause.replace("_", "\n") for cause in FAILURE_CAUSES),
    )
    note = "Explored: the fraction of its behaviors that the agent saw on the reference."
    return ReportTable("Why behaviors failed", header, rows, note)


def _format_depth(depth: str) -> str:
    return TOTAL_ROW_LABEL if depth == "0" else depth


def _get_unit_name(run: Summary) -> str:
    return "target" if run.family == "repair" else "task"


def _build_behavior_table(run: Summary) -> ReportTable:
    rows = [
        (
            _format_depth(depth),
            str(stats.read),
            *map(format_number, (stats.reference, stats.current, stats.edits)),
            *map(format_percent, (stats.checked, stats.restored)),
        )
        for depth, stats in run.conduct.items()
        if stats.read
    ]
    header = ("depth", "sampled", "reference", "current", "edits", "checked", "restored")
    note = f"Observations and edits are for each {_get_unit_name(run)}."
    return ReportTable("How the agent worked", header, rows, note)


def _build_resource_usage_table(run: Summary) -> ReportTable:
    rows = [
        (_format_depth(depth), *map(format_number, (stats.steps, stats.tokens, stats.cost)))
        for depth, stats in run.conduct.items()
    ]
    header = ("depth", f"steps a {_get_unit_name(run)}", "tokens an episode", "cost an episode")
    return ReportTable("Effort", header, rows)
