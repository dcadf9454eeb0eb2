"""Strengthening: adding signals that distinguish the intact app from a surviving mutant."""

from pd_gym.pipeline import app_writer
from pd_gym.pipeline.audit.probe import probe_stage
from pd_gym.pipeline.recorder import DETERMINISM_CONFIGS, TraceRecorder
from pd_gym.signals.extraction import (
    filter_stable_signals,
    get_volatile_patterns,
    remove_matching_phrases,
)
from pd_gym.signals.matching import find_mismatch
from pd_gym.signals.page_state import PageState, PhraseSequence, is_meaningful
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.trace import VARIANT_COUNT, Signal

_MAX_NEW_SIGNAL_COUNT = 3
"""The limit for one mutant and variant."""


def _find_distinguishing_signals(expected: PageState, actual: PageState) -> list[Signal]:
    signals = []
    for phrase in filter(is_meaningful, dict.fromkeys([*expected.phrases, *actual.phrases])):
        expected_count, actual_count = (
            expected.phrase_sequence.count_phrase(phrase),
            actual.phrase_sequence.count_phrase(phrase),
        )
        if expected_count > actual_count:
            signals.append(Signal(kind="appeared", text=phrase, least=expected_count))
        elif expected_count < actual_count:
            signals.append(Signal(kind="went", text=phrase, least=0, most=expected_count))
    signals += [Signal(kind="download", text=line) for line in expected.downloads if line]
    # Forbid notices that the intact app does not show. Never require one, since toasts expire.
    expected_notices = PhraseSequence(expected.notices)
    extra_notices = (text for text in actual.notices if not expected_notices.count_phrase(text))
    signals += [Signal(kind="notice", text=text, least=0, most=0) for text in extra_notices]
    signals.append(Signal(kind="route", text=expected.route))
    first_difference = next(
        (
            index
            for index, (left, right) in enumerate(
                zip(expected.phrases, actual.phrases, strict=False)
            )
            if left != right
        ),
        0,
    )
    signals.append(
        Signal(
            kind="order",
            text="\n".join(expected.phrases[max(first_difference - 1, 0) : first_difference + 12]),
        )
    )
    return [signal for signal in signals if signal.text and find_mismatch(signal, actual)]


async def strengthen_trace(recorder: TraceRecorder, trace_name: str, mutant: FileTree) -> int:
    """Save signals that reject `mutant` in the trace, and return their number."""
    app, source = recorder.installed_app.app, recorder.installed_app.source
    new_signals: dict[tuple[int, int], list[Signal]] = {}
    for variant in range(VARIANT_COUNT):
        mutant_result = await probe_stage(recorder, app.traces[trace_name], mutant, variant)
        if mutant_result.failure:
            continue
        reference_result = await probe_stage(recorder, app.traces[trace_name], source, variant)
        control_result = await probe_stage(
            recorder, app.traces[trace_name], source, variant, DETERMINISM_CONFIGS[1]
        )
        for index, snapshots in enumerate(
            zip(
                reference_result.snapshots,
                mutant_result.snapshots,
                control_result.snapshots,
                strict=False,
            )
        ):
            expected, actual, control = map(PageState, snapshots)
            candidates = remove_matching_phrases(
                _find_distinguishing_signals(expected, actual), get_volatile_patterns(app.manifest)
            )
            signals = [
                signal
                for signal in filter_stable_signals(candidates, expected, control)
                if find_mismatch(signal, actual)
            ][:_MAX_NEW_SIGNAL_COUNT]
            if signals and app.traces[trace_name].steps[index].action != "wait":
                new_signals[index, variant] = signals
                break
    _save_signals(recorder, trace_name, new_signals)
    return sum(map(len, new_signals.values()))


def _save_signals(
    recorder: TraceRecorder, trace_name: str, new_signals: dict[tuple[int, int], list[Signal]]
) -> None:
    app = recorder.installed_app.app
    trace = app.traces[trace_name]
    # A descendant's mask may remove these phrases with its interface, so it must ignore them.
    known_phrases = {
        phrase
        for step in trace.steps
        for v in step.expect
        for signal in v
        for phrase in signal.text.split("\n")
    }
    required_signals = (
        signal for signals in new_signals.values() for signal in signals if signal.least
    )
    phrases = {
        phrase for signal in required_signals for phrase in signal.text.split("\n")
    } - known_phrases
    for mask_name, mask in app.masks.items():
        if phrases and mask.scope != "logic" and trace in app.get_lineage(mask.trace)[:-1]:
            hidden_phrases = tuple(sorted({*mask.hides, *phrases}))
            app_writer.save_mask(app, mask_name, mask.model_copy(update={"hides": hidden_phrases}))
    steps = list(trace.steps)
    for index in {index for index, _ in new_signals}:
        signals_by_variant = (
            steps[index].get_signals(v) + tuple(new_signals.get((index, v), ()))
            for v in range(VARIANT_COUNT)
        )
        steps[index] = steps[index].model_copy(
            update={
                "expect": tuple(tuple(dict.fromkeys(signals)) for signals in signals_by_variant)
            }
        )
    app_writer.save_trace(app, trace.model_copy(update={"steps": tuple(steps)}))
