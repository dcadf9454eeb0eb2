"""The checks that every mask must pass, whoever proposed it."""

import difflib
from collections.abc import Sequence, Set

from pd_gym.browser.normalization import normalize_text
from pd_gym.errors import AppError, CrashError
from pd_gym.masking import patch, spans
from pd_gym.pipeline.craft.duplicate_code import find_duplicated_files, strip_whitespace
from pd_gym.pipeline.recorder import RejectedError, TraceRecorder
from pd_gym.replay.executor import check_signals, replay_trace
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.session.browser_session import BrowserSession
from pd_gym.signals.matching import find_mismatch
from pd_gym.signals.page_state import PageState
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import FileCut, Mask, Scope
from pd_gym.spec.trace import VARIANT_COUNT, Signal, Trace

MIN_REMOVED_LINE_COUNT = 3
"""A smaller mask removes a call or a flag, not an implementation."""
_MAX_HIDDEN_PHRASE_COUNT = 12 * VARIANT_COUNT


def count_removed_lines(baseline: FileTree, masked_files: FileTree) -> int:
    count = 0
    for path, content in patch.compute_changes(baseline, masked_files).items():
        old, new = patch.decode_lines(baseline[path]), patch.decode_lines(content or b"")
        for tag, start, end, _, _ in difflib.SequenceMatcher(None, old, new).get_opcodes():
            count += sum(bool(line.strip()) for line in old[start:end]) * (tag != "equal")
    return count


async def validate_mask(
    recorder: TraceRecorder,
    trace: Trace,
    scope: Scope,
    cuts: Sequence[FileCut],
    origin: str = "craft",
) -> Mask:
    """Return the mask of `cuts`, or raise RejectedError.

    In every variant the masked app must start, pass the ancestors and fail `trace`. Recording
    the trace has already shown that the gold patch passes.
    """
    installed_app = recorder.installed_app
    masked_files = spans.apply_cuts(installed_app.source, cuts)
    removed_line_count = count_removed_lines(installed_app.source, masked_files)
    if removed_line_count < MIN_REMOVED_LINE_COUNT:
        raise RejectedError("it runs too little code of its own")
    for path in find_duplicated_files(
        installed_app.source, cuts, strip_whitespace(masked_files.values())
    ):
        raise RejectedError("a copy of the code stays in the workspace", path)
    hidden_phrases: set[str] = set()
    try:
        async with recorder.open_session() as session:
            for variant in range(VARIANT_COUNT):
                if variant and not hidden_phrases:  # The ancestors are untouched, so skip ahead.
                    navigator = recorder.create_modified_navigator(session, masked_files, variant)
                else:
                    navigator = TraceNavigator(session, masked_files, variant)
                    await _replay_ancestors(recorder, navigator, trace, hidden_phrases, scope)
                failure = await navigator.run_trace(trace.name)
                if failure is None:
                    raise RejectedError("the behaviour survives the mask")
                if failure.trace != trace.name:
                    raise RejectedError("the mask breaks an ancestor", failure.reason)
    except (AppError, CrashError) as error:
        raise RejectedError("the masked app does not run", error) from None
    return Mask(
        trace=trace.name,
        scope=scope,
        origin=origin,
        lines=removed_line_count,
        cuts=tuple(cuts),
        hides=tuple(sorted(hidden_phrases)),
    )


async def _replay_ancestors(
    recorder: TraceRecorder,
    navigator: TraceNavigator,
    trace: Trace,
    hidden_phrases: set[str],
    scope: Scope,
) -> None:
    """Replay the ancestors, and add the removed UI that they expect to `hidden_phrases`."""
    session = navigator.session
    await navigator.restart_app()
    if trace.parent is None and not _is_start_page_working(session):
        raise RejectedError("the masked app does not run", "its first page is broken")
    inputs = recorder.get_route_inputs(trace, navigator.variant)
    typed_texts = [normalize_text(text) for text in inputs.values()]

    async def check_leniently(
        session: BrowserSession, signals: Sequence[Signal], _: Set[str]
    ) -> str | None:
        # Check transient signals first: waiting for a removed phrase lets toasts expire.
        persistent_signals = [
            signal for signal in signals if signal.kind not in ("notice", "download", "route")
        ]
        failure = await check_signals(
            session,
            [signal for signal in signals if signal not in persistent_signals],
            hidden_phrases,
        )
        while not failure and (
            mismatch := await check_signals(session, persistent_signals, hidden_phrases)
        ):
            page_state = PageState(session.tab.snapshot)
            phrases = {
                match[0]
                for signal in persistent_signals
                if (match := find_mismatch(signal, page_state, hidden_phrases))
            } - hidden_phrases
            # Typed text is the ancestor's own result, unless it only names a control.
            is_data = any(
                text in phrase
                for phrase in phrases
                for text in typed_texts
                if not phrase.startswith("[")
            )
            hidden_phrases.update(phrases)
            if (
                scope == "logic"
                or is_data
                or not phrases
                or len(hidden_phrases) > _MAX_HIDDEN_PHRASE_COUNT
            ):
                failure = mismatch
        return failure

    for ancestor in recorder.installed_app.app.get_lineage(trace.parent):
        if failure := await replay_trace(
            session, ancestor, inputs, navigator.variant, check=check_leniently
        ):
            raise RejectedError("the mask breaks an ancestor", f"{ancestor.name}, {failure.reason}")
        navigator.set_position(ancestor.name)


def _is_start_page_working(session: BrowserSession) -> bool:
    fatal_errors = (
        error
        for error in session.tab.errors
        if error.kind != "console" and error.status // 100 != 4
    )
    return bool(session.tab.snapshot.nodes) and not any(fatal_errors)
