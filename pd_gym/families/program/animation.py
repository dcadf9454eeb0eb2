"""Features of a terminal animation that are independent of its random seed and its speed.

Exact features must be equal. Ratios are compared after the arcsine square root transform, which
makes the sampling error constant over the range.
"""

import math
import string
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import pairwise

CellPosition = tuple[int, int]
"""Row and column."""
TerminalFrame = Mapping[CellPosition, tuple[str, str]]
"""The character and the style of each visible cell."""

RATIO_TOLERANCE = 0.4
RESEED_INTERVAL_SECONDS = 1.0
"""Delay between samples, since programs often seed their RNG with the time in seconds."""
WARMUP_FRAME_COUNT = 4
"""Initial frames that are ignored, since a key may not have taken effect in them."""
_SPEED_WINDOW_FRAMES = 3
"""Frames over which speeds are compared."""
_MAX_DISTINCT_CHARACTERS = 40
"""The count at which the character variety ratio reaches 1."""
_CHARACTER_CLASSES = {
    "digits": string.digits,
    "lower case": string.ascii_lowercase,
    "upper case": string.ascii_uppercase,
    "signs": string.punctuation,
    "spaces": " ",
}


def compute_ratio_distance(first_ratio: float, second_ratio: float) -> float:
    return abs(math.asin(math.sqrt(first_ratio)) - math.asin(math.sqrt(second_ratio)))


def compute_exact_features(frames: Sequence[TerminalFrame]) -> dict[str, str]:
    cells = {cell for frame in frames for cell in frame.values()}
    fixed_characters = {position: cell[0] for position, cell in frames[0].items()}
    for frame in frames:
        fixed_characters = {
            position: char
            for position, char in fixed_characters.items()
            if frame.get(position, " ")[0] == char
        }
    text_fragments = (
        char if (row, column - 1) in fixed_characters else f" {char}"
        for (row, column), char in sorted(fixed_characters.items())
        if (row, column - 1) in fixed_characters or (row, column + 1) in fixed_characters
    )
    return {
        "styles": _join_unique_names(style for _, style in cells),
        "characters": _join_unique_names(_classify_character(char) for char, _ in cells),
        "columns": _join_unique_names(("odd", "even")[c % 2] for frame in frames for _, c in frame),
        "fixed text": "".join(text_fragments).strip() or "none",
    }


def compute_ratios(frames: Sequence[TerminalFrame], rows: int, columns: int) -> dict[str, float]:
    frame_pairs = list(pairwise(frames))
    visible_cells = [(frame, row, column) for frame in frames for row, column in frame]
    styles = Counter(style for frame in frames for _, style in frame.values())
    characters = {char for frame in frames for char, _ in frame.values()}
    ratios = {
        "cells that are lit": len(visible_cells) / (len(frames) * rows * columns),
        "rows that are reached": len({row for _, row, _ in visible_cells}) / rows,
        "columns that are reached": len({column for _, _, column in visible_cells}) / columns,
        "variety of characters": min(len(characters) / _MAX_DISTINCT_CHARACTERS, 1),
        "lit cells under a lit cell": _compute_true_fraction(
            (r - 1, c) in f for f, r, c in visible_cells if r
        ),
        "lower ends in another style than the cell above": _compute_true_fraction(
            f[r, c][1] != f[r - 1, c][1]
            for f, r, c in visible_cells
            if r < rows - 1 and (r - 1, c) in f and (r + 1, c) not in f
        ),
        "cells that go dark, for each that lights up": min(
            sum(len(old_frame.keys() - new_frame.keys()) for old_frame, new_frame in frame_pairs)
            / max(
                sum(
                    len(new_frame.keys() - old_frame.keys()) for old_frame, new_frame in frame_pairs
                ),
                1,
            ),
            1,
        ),
        "new cells that extend a streak downwards": _compute_true_fraction(
            _is_streak_extension(old_frame, new_frame, position)
            for old_frame, new_frame in frame_pairs
            for position in new_frame.keys() - old_frame.keys()
        ),
        "lit cells that keep their character": _compute_true_fraction(
            old_frame[position][0] == new_frame[position][0]
            for old_frame, new_frame in frame_pairs
            for position in old_frame.keys() & new_frame.keys()
        ),
        "pairs of streaks that fall equally fast": _compute_true_fraction(
            first == second
            for old_frame, new_frame in zip(frames, frames[_SPEED_WINDOW_FRAMES:], strict=False)
            for advances in [list(_iter_streak_growth(old_frame, new_frame, rows))]
            for index, first in enumerate(advances)
            for second in advances[:index]
        ),
        **{f"lit cells in {style}": styles[style] / len(visible_cells) for style in sorted(styles)},
    }
    return {name: round(value, 2) for name, value in ratios.items()}


def _join_unique_names(names: Iterable[str]) -> str:
    return ", ".join(sorted(set(names))) or "none"


def _classify_character(char: str) -> str:
    class_names = (name for name, members in _CHARACTER_CLASSES.items() if char in members)
    return next(class_names, f"U+{ord(char[0]) >> 8:02X}xx")


def _compute_true_fraction(values: Iterable[bool]) -> float:
    counts = Counter(values)
    return counts[True] / max(counts.total(), 1)


def _is_streak_extension(
    old_frame: TerminalFrame, new_frame: TerminalFrame, position: CellPosition
) -> bool:
    """Return whether only new cells lie between `position` and an older cell above, or the top."""
    row, column = position
    while (row, column) in new_frame and (row, column) not in old_frame:
        row -= 1
    return row < 0 or (row, column) in old_frame


def _iter_streak_growth(
    old_frame: TerminalFrame, new_frame: TerminalFrame, rows: int
) -> Iterator[int]:
    """Yield the number of rows by which each unobstructed streak has grown."""
    for start, column in old_frame:
        row = start + 1
        while (row, column) in new_frame and (row, column) not in old_frame:
            row += 1
        if row > start + 1 and row < rows and (row, column) not in new_frame:
            yield row - start - 1
