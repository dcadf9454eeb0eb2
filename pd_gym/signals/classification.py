"""Assigns a failure category to a step that has failed."""

import difflib
import re
from collections.abc import Iterable, Sequence, Set
from typing import NamedTuple

from pd_gym.browser.locators import find_node
from pd_gym.browser.snapshot import CONTROL_ROLES, PageSnapshot
from pd_gym.signals.matching import find_mismatch
from pd_gym.signals.page_state import PageState
from pd_gym.spec.trace import Signal, Step
from pd_gym.spec.verdict import FailureCategory

_SIMILARITY_THRESHOLD = 0.7
"""The similarity above which one text counts as a rewording of another."""


class StepEffect(NamedTuple):
    before: PageSnapshot
    after: tuple[PageSnapshot, PageSnapshot]
    """Immediately and after waiting, since a notice may disappear or a result arrive late."""
    has_errors: bool
    """Whether the page has had a script error or a failed request."""


def _normalize_words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _has_close_match(text: str, other_texts: Iterable[str]) -> bool:
    """Return whether `text` is similar to one of at most 1,000 of `other_texts`."""
    candidates = sorted(_normalize_words(other) for other in other_texts if len(other) < 400)[:1000]
    return bool(
        difflib.get_close_matches(_normalize_words(text), candidates, 1, _SIMILARITY_THRESHOLD)
    )


def classify_action_failure(
    step: Step, snapshot: PageSnapshot, inputs: Iterable[str]
) -> FailureCategory:
    """Classify `step`, whose inputs are substituted, and whose action could not be performed."""
    locator = next(
        (
            candidate
            for candidate in (step.on, step.to)
            if candidate and not find_node(snapshot.nodes, candidate)
        ),
        None,
    )
    if locator is None or find_node(
        snapshot.nodes, locator.model_copy(update={"near": "", "nth": 0})
    ):
        return "result"  # It exists, but is disabled, covered, or not in its row.
    if _normalize_words(locator.name) in map(_normalize_words, inputs):  # Named after stored data.
        return "form" if any(locator.name in node.name for node in snapshot.nodes) else "result"
    control_names = [
        n.name for n in snapshot.nodes if n.role in CONTROL_ROLES or "clickable" in n.states
    ]
    return "form" if locator.name and _has_close_match(locator.name, control_names) else "absent"


def classify_signal_failure(
    step: Step,
    signals: Sequence[Signal],
    effect: StepEffect,
    inputs: Iterable[str],
    ignored_phrases: Set[str],
) -> FailureCategory:
    """Classify `step`, whose action was performed, but whose `signals` do not all hold."""
    before = PageState(effect.before)
    candidates = [
        (state, [signal for signal in signals if find_mismatch(signal, state, ignored_phrases)])
        for state in map(PageState, effect.after)
    ]
    after, failed_signals = min(candidates, key=lambda candidate: len(candidate[1]))
    old_texts, current_texts = set(_collect_texts(before)), set(_collect_texts(after))
    new_texts, is_reload = current_texts - old_texts, step.action == "reload"
    has_effect = any(
        find_mismatch(signal, before) and signal not in failed_signals
        for signal in signals
        if signal.least
    )
    has_removed_text = any(
        n.phrase not in current_texts for n in before.page_phrases if n.kind != "value"
    )
    if not (has_effect or is_reload) and (effect.has_errors or not (new_texts or has_removed_text)):
        return "absent"
    visible_texts, typed_texts = (
        current_texts if is_reload else new_texts,
        [_normalize_words(text) for text in inputs],
    )
    reworded = {
        signal.text
        for signal in failed_signals
        if _is_reworded(signal, after, visible_texts, typed_texts, has_effect)
    }
    other_failures = [
        signal
        for signal in failed_signals
        if signal.text not in reworded
        and find_mismatch(signal, after, {*ignored_phrases, *reworded})
    ]
    return "form" if reworded and not other_failures else "result"


def _collect_texts(page_state: PageState) -> list[str]:
    return [*page_state.phrases, *page_state.notices, *page_state.downloads, page_state.route]


def _is_reworded(
    signal: Signal,
    after: PageState,
    visible_texts: Set[str],
    typed_texts: Sequence[str],
    has_effect: bool,
) -> bool:
    """Return whether the page has all the data of a missing phrase, in other words."""
    has_wrong_count = signal.kind != "notice" and after.phrase_sequence.count_phrase(signal.text)
    if has_wrong_count or signal.kind in ("went", "order", "route"):
        return False
    phrase = _normalize_words(signal.text)
    data = [text for text in typed_texts if text and f" {text} " in f" {phrase} "]
    data += [word for word in phrase.split() if any(map(str.isdigit, word))]
    if signal.kind == "state":
        data.append(phrase.split()[-1])
    if not data:
        return has_effect or _has_close_match(phrase, visible_texts)
    return any(
        all(f" {part} " in f" {_normalize_words(text)} " for part in data) for text in visible_texts
    )
