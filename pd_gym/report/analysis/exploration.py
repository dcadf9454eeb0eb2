"""Determine from a transcript which traces an agent has observed on the reference."""

import functools
import re
from collections.abc import Iterable

from pd_gym.browser.normalization import normalize_text
from pd_gym.browser.snapshot import BUTTON_ROLES, FIELD_ROLES, SnapshotNode
from pd_gym.families.web.element_refs import parse_hit_ref
from pd_gym.families.web.page_text import PageParser, split_result_by_target
from pd_gym.families.web.tools import BrowserCall
from pd_gym.report.analysis.behavior import parse_turn_call
from pd_gym.signals.page_state import PageState, PhraseSequence
from pd_gym.spec.run import Turn
from pd_gym.spec.trace import VARIANT_COUNT, Locator, Step, Trace

_INPUT_PLACEHOLDER = "anytext0"


class ReferenceExploration:
    """The actions performed and the text observed on the reference in one episode."""

    def __init__(self, turns: Iterable[Turn]) -> None:
        self._performed_actions: set[tuple[str, str, str, str]] = set()
        """Each action with its element's role, name and hint. For `press`, name is the key."""
        nodes: dict[int, SnapshotNode] = {}
        observed_texts: set[str] = set()
        parser = PageParser()
        for turn in turns:
            call = parse_turn_call(turn)
            text = split_result_by_target(turn, call).get("reference")
            if not text or not isinstance(call, BrowserCall):
                continue
            if call.action == "press":
                self._performed_actions.add(("press", "", (call.text or "Enter").casefold(), ""))
            if node := nodes.get(parse_hit_ref(call, text)):
                self._performed_actions.add(
                    (call.action, node.role, normalize_text(node.name).casefold(), node.hint)
                )
            snapshot = parser.parse_result(text)
            nodes.update((node.ref, node) for node in snapshot.nodes if node.ref)
            page_state = PageState(snapshot)
            observed_texts.update(
                [
                    " ".join(page_state.phrases),
                    *page_state.notices,
                    *page_state.downloads,
                    page_state.route,
                ]
            )
        self._observed_phrases = PhraseSequence(f"{text} |" for text in observed_texts)

    def has_covered_trace(self, trace: Trace) -> bool:
        """Return whether the agent used each control of `trace` and saw half of its fixed phrases.

        A link only navigates, so it is required only if the trace has no fixed phrases.
        """
        phrases = _collect_fixed_phrases(trace)
        observed_count = sum(self._observed_phrases.count_phrase(phrase) > 0 for phrase in phrases)
        steps = (step for step in trace.steps if not phrases or _is_required_step(step))
        return (
            bool(self._performed_actions or phrases)
            and 2 * observed_count >= len(phrases)
            and all(map(self._has_performed_step, steps))
        )

    def _has_performed_step(self, step: Step) -> bool:
        if step.action == "press":
            key = (step.text or "Enter").casefold()
            # Enter is not required, because a button can submit the same form.
            return key == "enter" or ("press", "", key, "") in self._performed_actions
        if step.action == "drag" or step.on is None:
            return step.action != "drag" or any(
                performed_action[0] == "drag" for performed_action in self._performed_actions
            )
        return any(
            action == step.action and _is_locator_match(step.on, *element)
            for action, *element in self._performed_actions
        )


def _is_required_step(step: Step) -> bool:
    return step.action != "click" or bool(step.on and step.on.role in BUTTON_ROLES | FIELD_ROLES)


def _is_locator_match(locator: Locator, role: str, name: str, hint: str) -> bool:
    if locator.role not in (role, "text"):
        return False
    if locator.hint:
        return bool(_compile_name_pattern(locator.hint).fullmatch(normalize_text(hint).casefold()))
    return bool(_compile_name_pattern(locator.name).fullmatch(name))


@functools.cache
def _compile_name_pattern(text: str) -> re.Pattern[str]:
    """Compile `text` into a pattern in which each `${input}` matches any text."""
    normalized_text = normalize_text(
        re.sub(r"\$\{\w+\}", f" {_INPUT_PLACEHOLDER} ", text)
    ).casefold()
    return re.compile(re.escape(normalized_text).replace(_INPUT_PLACEHOLDER, ".+"))


def _collect_fixed_phrases(trace: Trace) -> set[str]:
    """Return the phrases that `trace` expects for any inputs and any row count."""
    phrases_by_variant = (
        {
            signal.text
            for step in trace.steps
            for signal in step.get_signals(variant)
            if signal.kind in ("appeared", "notice", "route", "download", "value", "state")
        }
        for variant in range(VARIANT_COUNT)
    )
    return {text for text in set.intersection(*phrases_by_variant) if not re.search(r"\d", text)}
