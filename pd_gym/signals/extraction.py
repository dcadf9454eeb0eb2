"""Extracts signals from the difference between two page states of the reference."""

import difflib
import re
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from pd_gym.browser.normalization import normalize_text
from pd_gym.signals.matching import find_mismatch
from pd_gym.signals.page_state import (
    TOKEN_SEPARATOR,
    PagePhrase,
    PageState,
    PhraseSequence,
    is_meaningful,
)
from pd_gym.spec.app import AppManifest
from pd_gym.spec.trace import Signal, SignalKind

_NEW_PAGE_PHRASE_THRESHOLD = 16
"""With more changed phrases than this, a step counts as opening another page."""
_MAX_PHRASE_COUNT = 60
_MAX_PHRASE_LENGTH = 300
_SIGNAL_KINDS: dict[str, SignalKind] = {"value": "value", "state": "state"}


def extract_signals(
    before: PageState, after: PageState, inputs: Iterable[str], skip_ref: int = 0
) -> list[Signal]:
    """Return signals for the changes, or [] if all of them already hold on `before`.

    `inputs` are the texts typed so far. A phrase with one is data, and is counted exactly.
    `skip_ref` is a field that was just filled, which shows its value in any app.
    """
    typed_texts = [f" {normalize_text(text)} " for text in inputs if text]
    old, new = (
        [
            line
            for line in page_state.page_phrases
            if is_meaningful(line.phrase)
            and len(line.phrase) <= _MAX_PHRASE_LENGTH
            and not (line.kind == "value" and line.ref == skip_ref)
        ]
        for page_state in (before, after)
    )
    rendered_inputs = {
        text
        for text in typed_texts
        for item in new
        if item.kind != "control" and text in _get_plain_text(item)
    }

    def is_data(line: PagePhrase) -> bool:
        """Return whether `line` has an input. A control that repeats rendered data does not."""
        contained_inputs = [text for text in typed_texts if text in _get_plain_text(line)]
        return bool(contained_inputs) and not (
            line.kind == "control" and rendered_inputs.issuperset(contained_inputs)
        )

    old_counts, new_counts = (Counter(line.phrase for line in lines) for lines in (old, new))
    changed = {
        item.phrase: item
        for item in (*new, *old)
        if old_counts[item.phrase] != new_counts[item.phrase]
    }
    is_new_page = len(changed) > _NEW_PAGE_PHRASE_THRESHOLD
    ranked = sorted(changed.values(), key=lambda item: (not is_data(item), not _has_digit(item)))
    signals = []
    for line in ranked:
        old_count, new_count = (
            before.phrase_sequence.count_phrase(line.phrase),
            after.phrase_sequence.count_phrase(line.phrase),
        )
        data = is_data(line)
        if new_count > old_count and (data or not is_new_page or line.kind != "control"):
            kind = _SIGNAL_KINDS.get(line.kind, "appeared")
            signals.append(
                Signal(
                    kind=kind, text=line.phrase, least=new_count, most=new_count if data else None
                )
            )
        elif new_count < old_count and (data or not is_new_page):
            signals.append(
                Signal(kind="went", text=line.phrase, least=new_count * data, most=new_count)
            )
    signals = signals[:_MAX_PHRASE_COUNT]
    signals += _extract_order_signals(
        old, new, {item.phrase for item in new if is_data(item)}, changed.keys()
    )
    signals += _extract_event_signals(before, after)
    return signals if any(find_mismatch(signal, before) for signal in signals) else []


def _get_plain_text(line: PagePhrase) -> str:
    return f" {line.phrase.strip('[]').replace(TOKEN_SEPARATOR, ' ')} "


def _has_digit(line: PagePhrase) -> bool:
    return any(map(str.isdigit, line.phrase))


def _extract_order_signals(
    old: Sequence[PagePhrase], new: Sequence[PagePhrase], data: set[str], changed: Iterable[str]
) -> list[Signal]:
    """Return the order of data, new numbers, new states and moved phrases, among the headings."""
    changed_phrases = set(changed)
    old, new = (
        [item for item in phrases if item.kind != "control" or item.phrase in data]
        for phrases in (old, new)
    )
    matcher = difflib.SequenceMatcher(
        None, [item.phrase for item in old], [item.phrase for item in new]
    )
    selected_indices = {index for index, line in enumerate(new) if line.phrase in data}
    for tag, _, _, start, end in matcher.get_opcodes():
        for index in range(start, end) if tag != "equal" else ():
            line = new[index]
            if line.phrase not in changed_phrases:
                selected_indices |= {index - 1, index, index + 1}
            elif _has_digit(line) or line.kind == "state":
                selected_indices.add(index)
    ordered_phrases = [
        item.phrase for i, item in enumerate(new) if i in selected_indices or item.kind == "heading"
    ]
    text = "\n".join(ordered_phrases[:_MAX_PHRASE_COUNT])
    return (
        [Signal(kind="order", text=text)] if selected_indices and len(ordered_phrases) > 1 else []
    )


def _extract_event_signals(before: PageState, after: PageState) -> list[Signal]:
    earlier_notices = PhraseSequence(before.notices)
    notices = [
        text for text in dict.fromkeys(after.notices) if not earlier_notices.count_phrase(text)
    ]
    signals = [Signal(kind="notice", text=text) for text in notices if is_meaningful(text)]
    lines = [text for text in dict.fromkeys(after.downloads[:20]) if is_meaningful(text)]
    signals += [Signal(kind="download", text=text) for text in lines]
    if after.route != before.route:
        signals.append(Signal(kind="route", text=after.route))
    return signals


def filter_stable_signals(signals: Iterable[Signal], *other_states: PageState) -> list[Signal]:
    """Return the signals that hold in `other_states`. An order only loses its failing phrases."""
    stable_signals = []
    for signal in signals:
        while mismatch := next(
            filter(None, (find_mismatch(signal, page_state) for page_state in other_states)), None
        ):
            remaining_phrases = [
                phrase for phrase in signal.text.split("\n") if phrase != mismatch[0]
            ]
            if signal.kind != "order" or len(remaining_phrases) < 2:
                break
            signal = Signal(kind="order", text="\n".join(remaining_phrases))
        else:
            stable_signals.append(signal)
    return stable_signals


def get_volatile_patterns(manifest: AppManifest) -> list[re.Pattern[str]]:
    """Return patterns of machine-dependent text. The current year comes from the real clock."""
    return [re.compile(rf"\b{time.gmtime().tm_year}\b"), *manifest.volatile]


def remove_matching_phrases(
    signals: Iterable[Signal], patterns: Sequence[re.Pattern[str]]
) -> Iterator[Signal]:
    """Yield `signals` without the phrases that match `patterns`."""
    for signal in signals:
        remaining_phrases = [
            phrase
            for phrase in signal.text.split("\n")
            if not any(pattern.search(phrase) for pattern in patterns)
        ]
        if len(remaining_phrases) > (signal.kind == "order"):
            yield signal.model_copy(update={"text": "\n".join(remaining_phrases)})
