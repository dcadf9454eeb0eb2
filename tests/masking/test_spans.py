import pytest
from hypothesis import given
from hypothesis import strategies as st

from pd_gym.errors import UserError
from pd_gym.masking.spans import apply_cuts, apply_spans, compute_sha256, merge_spans
from pd_gym.spec.task import FileCut, Span, SpanContainer

TEXT = bytes(range(48, 88))
"""No byte occurs twice, and none is a stub."""
SPANS = st.lists(
    st.builds(
        lambda bounds, stub: Span(start=min(bounds), end=max(bounds), stub=stub),
        st.sets(st.integers(0, len(TEXT)), min_size=2, max_size=2),
        st.sampled_from(["", "x", "y"]),
    ),
    max_size=8,
)


def get_covered_offsets(spans):
    return {offset for span in spans for offset in range(span.start, span.end)}


def find_span(content, part, stub=""):
    return Span(start=content.index(part), end=content.index(part) + len(part), stub=stub)


@given(SPANS)
def test_merged_spans_cover_same_bytes_once_in_order(spans):
    merged = merge_spans(spans)
    assert [offset for span in merged for offset in range(span.start, span.end)] == sorted(
        get_covered_offsets(spans)
    )


@given(SPANS, SPANS)
def test_merge_ignores_order_and_duplicates(first_spans, second_spans):
    merged = merge_spans(first_spans + second_spans)
    assert merged == merge_spans(second_spans + first_spans + second_spans) == merge_spans(merged)


@given(SPANS)
def test_apply_keeps_exactly_the_bytes_outside_spans(spans):
    remaining = apply_spans(TEXT, spans).translate(None, b"xy")
    assert remaining == bytes(
        byte for offset, byte in enumerate(TEXT) if offset not in get_covered_offsets(spans)
    )


def test_outer_and_adjacent_stubs_are_kept():
    spans = [
        find_span(b"abcdef", *arguments) for arguments in [(b"c", "1"), (b"bcd", "2"), (b"e", "3")]
    ]
    assert apply_spans(b"abcdef", spans) == b"a23f"


def test_block_is_stubbed_only_when_empty():
    code = b"def f():\n    one()\n    # why\n    two()\n"
    body = find_span(code, code[9:], "    pass\n")
    containers = [SpanContainer(items=(body.start, body.end), whole=body)]
    first_call, second_call = find_span(code, b"    one()\n"), find_span(code, b"    two()\n")
    assert apply_spans(code, [first_call], containers) == b"def f():\n    # why\n    two()\n"
    assert apply_spans(code, [first_call, second_call], containers) == b"def f():\n    pass\n"


def test_trailing_comma_is_removed():
    code = b"from m import a, b\n"
    container = SpanContainer(items=(14, 18), whole=find_span(code, code))
    assert apply_spans(code, [find_span(code, b"b")], [container]) == b"from m import a\n"


def test_emptied_file_is_deleted():
    cuts = [
        FileCut(file="a", sha256=compute_sha256(b"xy"), spans=(find_span(b"xy", part),))
        for part in (b"x", b"y")
    ]
    assert apply_cuts({"a": b"xy", "empty": b""}, cuts) == {"empty": b""}


@pytest.mark.parametrize("baseline", [{"a": b"other"}, {}])
def test_changed_baseline_raises(baseline):
    with pytest.raises(UserError, match="a changed after its masks were made"):
        apply_cuts(baseline, [FileCut(file="a", sha256=compute_sha256(b"xy"), spans=())])
