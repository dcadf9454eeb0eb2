"""Progress, acceptance and rejection counts of a long job."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from pd_gym.pipeline.recorder import RejectedError


@dataclass
class ProgressTracker:
    on_change: Callable[["ProgressTracker", str], None] = lambda *_: None
    """Called after each update with the line to print, which may be empty."""
    total_count: int = 0
    completed_count: int = 0
    accepted_count: int = 0
    rejection_counts: Counter[str] = field(default_factory=Counter)
    verbose: bool = False

    def increase_total(self, increment: int) -> None:
        self.total_count += increment
        self.on_change(self, "")

    def record_completion(self, line: str = "") -> None:
        self.completed_count += 1
        self.on_change(self, line)

    def record_acceptance(self, line: str) -> None:
        self.accepted_count += 1
        self.record_completion(f"kept {line}")

    def record_rejection(self, name: str, error: RejectedError, quiet: bool = False) -> None:
        self.rejection_counts[error.reason] += 1
        line = f"dropped {name}: {error}" + (
            f"\n{error.page_text}" if self.verbose and error.page_text else ""
        )
        self.record_completion("" if quiet and not self.verbose else line)
