"""Terminal emulation: from a program's output to snapshots of its screen."""

import contextlib
import functools
import itertools
import time
from collections.abc import Iterator, Sequence
from typing import Any

import pyte

from pd_gym.families.program import animation
from pd_gym.families.program.animation import TerminalFrame
from pd_gym.spec.serialization import FrozenModel

MAX_EMULATION_CPU_SECONDS = 5.0
"""Limit for emulating one run, since a short escape sequence can redraw the entire screen."""
_ALTERNATE_SCREEN_MODES = {47, 1047, 1049}
_STYLE_ATTRIBUTES = ("bold", "italics", "underscore", "strikethrough", "reverse", "blink")


class OutputLimitError(Exception):
    """The output takes too long to emulate."""


class TerminalSnapshot(FrozenModel):
    """The screen after the start, or after a key."""

    rows: tuple[str, ...]
    styles: tuple[str, ...]
    """A description of each styled range of a row."""
    moving: bool = False
    exact_features: dict[str, str] = {}
    ratios: dict[str, float] = {}
    """Like `exact_features`, set only for a final snapshot that is animated."""


class _TerminalScreen(pyte.Screen):
    """A screen with the alternate buffer, which pyte lacks."""

    _saved_primary_screen: Any = None

    def set_mode(self, *modes: int, **kwargs: Any) -> None:
        if (
            kwargs.get("private")
            and _ALTERNATE_SCREEN_MODES.intersection(modes)
            and not self._saved_primary_screen
        ):
            self._saved_primary_screen = dict(self.buffer), self.cursor.x, self.cursor.y
            self.buffer.clear()
        super().set_mode(*modes, **kwargs)

    def reset_mode(self, *modes: int, **kwargs: Any) -> None:
        if (
            kwargs.get("private")
            and _ALTERNATE_SCREEN_MODES.intersection(modes)
            and self._saved_primary_screen
        ):
            (lines, self.cursor.x, self.cursor.y), self._saved_primary_screen = (
                self._saved_primary_screen,
                None,
            )
            self.buffer.clear()
            self.buffer.update(lines)
        super().reset_mode(*modes, **kwargs)


@functools.lru_cache(maxsize=1 << 14)
def _convert_cell(char: pyte.screens.Char) -> tuple[str, str] | None:
    """Return the character and the style of a cell, or None if it is invisible."""
    is_blank = char.data in ("", " ")
    if is_blank and char.bg == "default" and not (char.reverse or char.underscore):
        return None
    attributes = [flag for flag in _STYLE_ATTRIBUTES if getattr(char, flag)]
    attributes += [char.fg] * (char.fg != "default") + [f"on {char.bg}"] * (char.bg != "default")
    return char.data or " ", " ".join(attributes).replace("brown", "yellow") or "plain"


def _capture_frame(screen: _TerminalScreen, rows: int, columns: int) -> TerminalFrame:
    return {
        (row, column): cell
        for row, line in screen.buffer.items()
        for column, char in line.items()
        if (cell := _convert_cell(char)) and 0 <= row < rows and 0 <= column < columns
    }


def _describe_styled_ranges(frame: TerminalFrame, rows: int, columns: int) -> Iterator[str]:
    for row in range(rows):
        styles = (frame.get((row, column), (" ", "plain"))[1] for column in range(columns))
        start = 1
        for style, cells in itertools.groupby(styles):
            end = start + len(list(cells))
            if style != "plain":
                yield f"row {row + 1}, columns {start}-{end - 1}: {style}"
            start = end


def render_snapshots(
    stages: Sequence[tuple[str, Sequence[str]]], rows: int, columns: int
) -> list[TerminalSnapshot]:
    """Return a snapshot for each stage: its state, and its frames as Latin-1 text."""
    screen, snapshots = _TerminalScreen(columns, rows), []
    stream, deadline = pyte.ByteStream(screen), time.thread_time() + MAX_EMULATION_CPU_SECONDS
    for number, (state, frame_outputs) in enumerate(stages, 1):
        frames = []
        for frame_output in frame_outputs or [""]:
            for start in range(0, len(frame_output), 256):
                try:
                    stream.feed(frame_output[start : start + 256].encode("latin-1"))
                except Exception:  # pyte raises arbitrary types for a malformed sequence.
                    with contextlib.suppress(Exception):  # It may have corrupted the screen.
                        screen.draw("\N{REPLACEMENT CHARACTER}")
                if time.thread_time() > deadline:
                    raise OutputLimitError
            frames.append(_capture_frame(screen, rows, columns))
        last_frame, sampled_frames = frames[-1], frames[animation.WARMUP_FRAME_COUNT :]
        moving = state == "moving" and any(frame != last_frame for frame in sampled_frames)
        has_features = moving and number == len(stages)
        lines = (
            "".join(last_frame.get((r, c), " ")[0] for c in range(columns)) for r in range(rows)
        )
        snapshot = TerminalSnapshot(
            rows=tuple(line.rstrip() for line in lines),
            styles=() if moving else tuple(_describe_styled_ranges(last_frame, rows, columns)),
            moving=moving,
            exact_features=animation.compute_exact_features(sampled_frames) if has_features else {},
            ratios=animation.compute_ratios(sampled_frames, rows, columns) if has_features else {},
        )
        snapshots.append(snapshot)
    return snapshots
