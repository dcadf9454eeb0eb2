"""Application of masks. All spans refer to one baseline, so masks combine as a union."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterable

from pd_gym.errors import UserError
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import FileCut, Mask, Span, SpanContainer

_TRAILING_COMMA_PATTERN = re.compile(rb", (?:\\\r?\n[ \t]*)?\Z")
"""A comma at the end of a list, with the line continuation that may follow it."""


def compute_sha256(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def merge_spans(spans: Iterable[Span]) -> list[Span]:
    """Merge `spans` into disjoint, sorted spans. On overlap, keep the stub of the earlier one."""
    merged: list[Span] = []
    for span in sorted(spans, key=lambda s: (s.start, -s.end, s.stub)):
        if not merged or span.start >= merged[-1].end:
            merged.append(span)
        elif span.end > merged[-1].end:
            merged[-1] = merged[-1].model_copy(update={"end": span.end})
    return merged


def _splice_spans(content: bytes, spans: Iterable[Span], start: int, end: int) -> bytes:
    parts, offset = [], start
    for span in merge_spans(s for s in spans if s.start < end and s.end > start):
        parts += [content[offset : max(offset, span.start)], span.stub.encode()]
        offset = span.end
    return b"".join([*parts, content[offset:end]])


def apply_spans(
    content: bytes, spans: Iterable[Span], containers: Iterable[SpanContainer] = ()
) -> bytes:
    """Replace `spans` in `content`, leaving no container empty or with a trailing comma."""
    spans = list(spans)
    for container in sorted(set(containers), key=lambda h: (h.items[1] - h.items[0], h.items)):
        start, end = container.items
        if any(span.start < container.whole.start and end <= span.end for span in spans):
            continue
        remaining = _splice_spans(content, spans, start, end)
        if all(line.strip()[:1] in (b"", b"#") for line in remaining.splitlines()):
            spans.append(container.whole)
        elif trailing_comma := _TRAILING_COMMA_PATTERN.search(remaining):
            spans.append(
                Span(start=start, end=end, stub=remaining[: trailing_comma.start()].decode())
            )
    return _splice_spans(content, spans, 0, len(content))


def apply_cuts(baseline: FileTree, cuts: Iterable[FileCut]) -> FileTree:
    """Apply `cuts` to a copy of `baseline`, and delete the files that become empty."""
    cuts_by_file: dict[str, list[FileCut]] = defaultdict(list)
    for cut in cuts:
        if compute_sha256(baseline.get(cut.file, b"")) != cut.sha256:
            raise UserError(f"{cut.file} changed after its masks were made; run pd-gym craft again")
        cuts_by_file[cut.file].append(cut)
    tree = dict(baseline)
    for file, file_cuts in cuts_by_file.items():
        spans = [span for cut in file_cuts for span in cut.spans]
        tree[file] = apply_spans(
            baseline[file], spans, (item for cut in file_cuts for item in cut.holders)
        )
        if not tree[file]:
            del tree[file]
    return tree


def apply_masks(baseline: FileTree, masks: Iterable[Mask]) -> FileTree:
    return apply_cuts(baseline, (cut for mask in masks for cut in mask.cuts))
