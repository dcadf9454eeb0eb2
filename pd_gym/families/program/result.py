"""The result of one run, its comparison with another, and its text for the agent."""

from collections.abc import Iterator, Sequence
from statistics import fmean
from typing import Literal

from pd_gym.families.program import animation
from pd_gym.families.program.terminal import TerminalSnapshot
from pd_gym.spec.serialization import FrozenModel

_EXCERPT_LENGTH = 2500
"""Characters shown from each end of a long output."""
_ENDING_DESCRIPTIONS = {
    "running": "still running",
    "timeout": "stopped: it took too long",
    "output_limit": "stopped: it wrote too much",
}


class ProgramResult(FrozenModel):
    """The result of one run. Bytes are stored as Latin-1 text."""

    ending: Literal["exit", "running", "timeout", "output_limit"]
    status: int | None = None
    stdout: str = ""
    stderr: str = ""
    files: dict[str, str | None] = {}
    """The files that were created or changed; None for a deleted file."""
    snapshots: tuple[TerminalSnapshot, ...] = ()

    @property
    def is_animated(self) -> bool:
        return any(snapshot.moving for snapshot in self.snapshots)

    @property
    def ended_normally(self) -> bool:
        return self.ending in ("exit", "running") and (self.status or 0) >= 0

    @property
    def ending_description(self) -> str:
        return _ENDING_DESCRIPTIONS.get(self.ending, f"exit {self.status}")

    @property
    def text(self) -> str:
        """The output of both streams, and the text of the static screens."""
        rows = (row for snapshot in self.snapshots if not snapshot.moving for row in snapshot.rows)
        return self.stdout + self.stderr + "\n".join(filter(None, rows))


def decode_output(text: str) -> str:
    return text.encode("latin-1").decode(errors="backslashreplace")


def average_results(runs: Sequence[ProgramResult]) -> ProgramResult:
    """Return the first run, with each animation ratio averaged over `runs`."""
    first = runs[0]
    if not all(run.snapshots for run in runs):
        return first
    last = first.snapshots[-1]
    ratios = {n: fmean(run.snapshots[-1].ratios.get(n, 0) for run in runs) for n in last.ratios}
    snapshots = (*first.snapshots[:-1], last.model_copy(update={"ratios": ratios}))
    return first.model_copy(update={"snapshots": snapshots})


def describe_difference(
    expected: ProgramResult, actual: ProgramResult, tolerance_factor: float = 1
) -> str:
    """Describe the first difference, or return "". `tolerance_factor` applies to ratios."""
    if actual.ending_description != expected.ending_description:
        return f"the ending differs: {actual.ending_description}, not {expected.ending_description}"
    for field, name in (("stdout", "the output"), ("stderr", "the error output")):
        if (expected_text := getattr(expected, field)) != (actual_text := getattr(actual, field)):
            pairs = enumerate(
                zip([*expected_text.split("\n"), 0], [*actual_text.split("\n"), 1], strict=False), 1
            )
            return f"{name} differs at line {next(n for n, (a, b) in pairs if a != b)}"
    if actual.files != expected.files:
        path = min(path for path, _ in actual.files.items() ^ expected.files.items())
        return f"the file {decode_output(path)} differs"
    if len(actual.snapshots) != len(expected.snapshots):
        return "it ended after another key"
    for number, snapshots in enumerate(zip(expected.snapshots, actual.snapshots, strict=True), 1):
        if feature := next(_iter_differing_features(*snapshots, tolerance_factor), ""):
            return f"screen {number} differs in: {feature}"
    return ""


def _iter_differing_features(
    expected: TerminalSnapshot, actual: TerminalSnapshot, tolerance_factor: float
) -> Iterator[str]:
    if actual.moving != expected.moving:
        yield "whether it moves"
    if not expected.moving:
        yield from (p for p in ("rows", "styles") if getattr(actual, p) != getattr(expected, p))
    yield from (
        name
        for name, value in expected.exact_features.items()
        if actual.exact_features.get(name) != value
    )
    for name, ratio in expected.ratios.items():
        if (
            animation.compute_ratio_distance(ratio, actual.ratios.get(name, 0))
            > tolerance_factor * animation.RATIO_TOLERANCE
        ):
            yield name


def format_result(result: ProgramResult) -> str:
    parts = [("output", result.stdout), ("error output", result.stderr)]
    lines = [f"[{title}]\n{_truncate_middle(decode_output(text))}" for title, text in parts if text]
    files = (
        f"[removed {path}]" if content is None else f"[file {path}]\n{content}".removesuffix("\n")
        for path, content in result.files.items()
    )
    lines.append(_truncate_middle(decode_output("\n".join(files))))
    for number, snapshot in enumerate(result.snapshots, 1):
        label = f"after key {number - 1}" if number > 1 else "after the start"
        lines.append(f"[screen {label}: {'moving' if snapshot.moving else 'still'}]")
        if snapshot is result.snapshots[-1] or not snapshot.moving:
            lines += [
                "\n".join(snapshot.rows).rstrip("\n"),
                _truncate_middle("\n".join(snapshot.styles)),
            ]
        lines += [f"{name}: {value}" for name, value in snapshot.exact_features.items()]
        lines += [f"{name}: about {ratio:.0%}" for name, ratio in snapshot.ratios.items()]
    body = _truncate_middle("\n".join(filter(None, lines)), 2 * _EXCERPT_LENGTH)
    return f"{body}\n[{result.ending_description}]".lstrip("\n")


def _truncate_middle(text: str, excerpt_length: int = _EXCERPT_LENGTH) -> str:
    omitted_count = len(text) - 2 * excerpt_length
    if omitted_count > 0:
        head, tail = text[:excerpt_length], text[-excerpt_length:]
        return f"{head}\n[{omitted_count} characters left out]\n{tail}"
    return text
