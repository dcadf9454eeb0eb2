"""Reads version 3 source maps."""

import itertools
import json
import string
from collections.abc import Iterator

_BASE64_DIGIT_VALUES = {
    c: n for n, c in enumerate(string.ascii_uppercase + string.ascii_lowercase + "0123456789+/")
}


def _decode_vlq_segment(segment: str) -> Iterator[int]:
    value = shift = 0
    for character in segment:
        digit = _BASE64_DIGIT_VALUES[character]
        value += (digit & 31) << shift
        shift += 5
        if not digit & 32:
            yield -(value >> 1) if value & 1 else value >> 1
            value = shift = 0


def count_utf16_units(text: str) -> int:
    """Return the length of `text` as JavaScript counts it."""
    return len(text.encode("utf-16-le", errors="surrogatepass")) // 2


def compute_line_offsets(bundle: str, source_map: str) -> dict[tuple[str, int], int]:
    """Return the offset in `bundle` at which each line of each original file starts."""
    data = json.loads(source_map)
    offsets = itertools.accumulate(
        (count_utf16_units(line) + 1 for line in bundle.split("\n")), initial=0
    )
    first_positions: dict[tuple[int, int], tuple[int, int]] = {}
    source = line = column = 0
    for offset, group in zip(offsets, data["mappings"].split(";"), strict=False):
        for segment in filter(None, group.split(",")):
            column_delta, *source_deltas = _decode_vlq_segment(segment)
            offset += column_delta
            if source_deltas:
                source, line, column = (
                    source + source_deltas[0],
                    line + source_deltas[1],
                    column + source_deltas[2],
                )
                first_positions[source, line] = min(
                    first_positions.get((source, line), (column, offset)), (column, offset)
                )
    return {
        (data["sources"][source_index], line_index + 1): offset
        for (source_index, line_index), (_, offset) in first_positions.items()
    }
