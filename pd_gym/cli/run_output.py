"""Display a run: a progress bar on standard error, then a table of success by depth."""

import contextlib
import sys
from collections import Counter
from collections.abc import Generator, Sequence

import typer
from rich import box
from rich.console import Console
from rich.markup import escape
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn
from rich.table import Column, Table

from pd_gym.report.metrics.scores import Score, compute_scores_by_field
from pd_gym.report.render import tables
from pd_gym.spec.run import Record


def collect_records(
    title: str, records: Generator[Record, None, None], total_count: int, passes_only: bool = False
) -> list[Record]:
    """Consume `records` with a progress bar, and return them."""
    collected_records: list[Record] = []
    outcome_counts: Counter[str] = Counter()
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    progress = Progress(*columns, "{task.fields[counts]}", console=Console(stderr=True))
    task_id = progress.add_task(escape(title), total=total_count, counts="")
    try:
        with _show_progress_bar(progress), contextlib.closing(records):
            for record in records:
                collected_records.append(record)
                outcome_counts[record.outcome] += 1
                completed_count = outcome_counts["pass"] if passes_only else len(collected_records)
                text = ", ".join(f"{count} {outcome}" for outcome, count in outcome_counts.items())
                progress.update(task_id, completed=completed_count, counts=text)
    except KeyboardInterrupt:
        print(
            f"Stopped with {len(collected_records)} saved. The same command resumes.",
            file=sys.stderr,
        )
        raise typer.Exit(130) from None
    return collected_records


def print_scores(title: str, records: Sequence[Record]) -> None:
    """Print the score table of `records`, and the most common reasons for `ungraded`."""
    field = "depth" if all(record.depth for record in records) else "app"
    overall = Score.from_records(records)
    scores = {**compute_scores_by_field(field, records), tables.TOTAL_ROW_LABEL: overall}
    print_tables(tables.build_score_table(title, field, scores, show_intervals=False))
    reason_counts = Counter(filter(None, (record.ungraded_reason for record in records)))
    for reason, count in reason_counts.most_common(3):
        print(f"{count} ungraded: {reason}")
    if note := tables.format_censoring_note(overall):
        print(note)


def print_tables(*report_tables: tables.ReportTable) -> None:
    console = Console(markup=False, emoji=False, highlight=False)
    for table in report_tables:
        columns = (Column(name, justify="right", overflow="fold") for name in table.header)
        rich_table = Table(*columns, box=box.SIMPLE, collapse_padding=True)
        for row in table.rows:
            rich_table.add_row(*row, style="bold" if row[0] == tables.TOTAL_ROW_LABEL else None)
        console.print(table.title, style="bold", soft_wrap=True)
        if table.note:
            console.print(table.note, style="dim")
        console.print(rich_table)


@contextlib.contextmanager
def _show_progress_bar(progress: Progress) -> Generator[None, None, None]:
    """Show `progress`, and remove it on an exception so that only the error is printed."""
    progress.start()
    try:
        yield
    except Exception:
        progress.live.transient = progress.console.is_interactive
        progress.console.quiet = not progress.console.is_interactive
        raise
    finally:
        progress.stop()
