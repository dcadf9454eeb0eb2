"""Matches signals against a page state."""

from collections.abc import Iterable, Iterator, Set

from pd_gym.signals.page_state import TOKEN_SEPARATOR, PageState, PhraseSequence
from pd_gym.spec.trace import Signal


def find_mismatch(
    signal: Signal, page_state: PageState, ignored_phrases: Set[str] = frozenset()
) -> tuple[str, str] | None:
    """Return the failing phrase of `signal` and a description, or None if the signal holds."""
    if signal.kind == "order":
        phrase = page_state.phrase_sequence.find_out_of_order_phrase(
            p for p in signal.text.split("\n") if p not in ignored_phrases
        )
        return None if phrase is None else (phrase, "is missing or out of order")
    if signal.kind == "route":
        return (
            None if page_state.route == signal.text else (signal.text, f"is not {page_state.route}")
        )
    event_texts = {"notice": page_state.notices, "download": page_state.downloads}
    count = (
        PhraseSequence(event_texts[signal.kind])
        if signal.kind in event_texts
        else page_state.phrase_sequence
    ).count_phrase(signal.text)
    if count < signal.least and signal.text not in ignored_phrases:
        return signal.text, f"shows {count} times, not {signal.least}"
    if signal.most is not None and count > signal.most:
        return signal.text, f"shows {count} times, not {signal.most}"
    return None


def iter_mismatch_messages(
    signals: Iterable[Signal], page_state: PageState, ignored_phrases: Set[str]
) -> Iterator[str]:
    for signal in signals:
        if mismatch := find_mismatch(signal, page_state, ignored_phrases):
            yield f'{signal.kind}: "{mismatch[0].replace(TOKEN_SEPARATOR, " ")}" {mismatch[1]}'
