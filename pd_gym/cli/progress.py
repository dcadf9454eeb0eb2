"""Display the progress of a long job on standard error."""

import contextlib
from collections.abc import Iterator

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

from pd_gym.pipeline.progress import ProgressTracker


@contextlib.contextmanager
def show_progress(
    title: str, verbose: bool = False, print_summary: bool = True
) -> Iterator[ProgressTracker]:
    """Yield a tracker with a progress bar, then print its counts and rejection reasons."""
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    with Progress(*columns, console=Console(stderr=True)) as progress:
        task_id = progress.add_task(title, total=None)

        def update_progress_bar(tracker: ProgressTracker, line: str) -> None:
            progress.update(task_id, total=tracker.total_count, completed=tracker.completed_count)
            if line:
                progress.console.print(line, markup=False, highlight=False, soft_wrap=True)

        tracker = ProgressTracker(update_progress_bar, verbose=verbose)
        yield tracker
    if print_summary:
        print(f"{title}: kept {tracker.accepted_count}, dropped {tracker.rejection_counts.total()}")
    for reason, count in tracker.rejection_counts.most_common():
        print(f"{count:6}  {reason}")
