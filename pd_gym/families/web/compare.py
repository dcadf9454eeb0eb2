"""The `compare` tool. It replays the agent's actions on the reference, and reads no trace."""

import asyncio
import difflib
import itertools
import operator
import pickle
import zlib
from collections.abc import Sequence

from pd_gym.browser.actions import ActionTarget, ViewportPoint
from pd_gym.browser.locators import build_locator_for_ref
from pd_gym.browser.snapshot import PageSnapshot
from pd_gym.episode.tools import pagination
from pd_gym.errors import CrashError, ToolError
from pd_gym.families.web.tools import BrowserCall
from pd_gym.replay.executor import perform_step, poll_page
from pd_gym.replay.web_grader import WebGrader
from pd_gym.session.browser_session import BrowserSession
from pd_gym.signals.page_state import TOKEN_SEPARATOR, PageState, PhraseSequence
from pd_gym.spec.serialization import FileTree, FrozenModel
from pd_gym.spec.trace import Step

MAX_RECORDED_ACTIONS = 300
COMPARE_TIMEOUT_SECONDS = 120.0
_MAX_DIFF_LINES = 1000


class RecordedAction(FrozenModel):
    """One action on the reference, and the state of the page after it."""

    step: Step
    points: tuple[ViewportPoint | None, ViewportPoint | None]
    """The coordinates of the step's `on` and `to`, if they hit no element."""
    route: str
    phrases: list[str]
    downloads: list[str]
    notices: list[str]
    """The notices that the step added. How long a notice stays is not compared."""

    def diff_snapshot(self, snapshot: PageSnapshot) -> list[str]:
        actual = PageState(snapshot)
        lines = [f"-notice {text}" for text in self.notices if text not in actual.notices]
        pairs = [([self.route], [actual.route]), (self.downloads, actual.downloads)]
        if PhraseSequence(self.phrases).text != actual.phrase_sequence.text:
            pairs.append((self.phrases, actual.phrases))
        for expected_lines, actual_lines in pairs:
            lines += _diff_lines(expected_lines, actual_lines)
        return [line.replace(TOKEN_SEPARATOR, " ") for line in lines]


def _diff_lines(expected: list[str], actual: list[str]) -> list[str]:
    """Diff long lists only near their first difference, since `difflib` can take cubic time."""
    if max(len(expected), len(actual)) > _MAX_DIFF_LINES:
        equal_count = sum(itertools.takewhile(bool, map(operator.eq, expected, actual)))
        start = max(equal_count - 1, 0)
        expected, actual = (lines[start : start + _MAX_DIFF_LINES] for lines in (expected, actual))
    return list(difflib.unified_diff(expected, actual, lineterm="", n=1))[3:]


def serialize_action(
    call: BrowserCall,
    before: PageSnapshot,
    after: PageSnapshot,
    ref: ActionTarget = 0,
    to: ActionTarget = 0,
) -> bytes:
    """Compress an action without analyzing it, since most are stored and never replayed."""
    return zlib.compress(pickle.dumps((call.action, call.text, before, after, ref, to)), 1)


def _deserialize_action(serialized_action: bytes) -> RecordedAction:
    action, text, before, after, *refs = pickle.loads(zlib.decompress(serialized_action))
    on, target = (
        None
        if isinstance(target_ref, ViewportPoint)
        else build_locator_for_ref(before.nodes, target_ref)
        for target_ref in refs
    )
    start, end = (
        target_ref if isinstance(target_ref, ViewportPoint) else None for target_ref in refs
    )
    previous_notices, page_state = PageState(before).notices, PageState(after)
    return RecordedAction(
        step=Step(action=action, on=on, to=target, text=text),
        points=(start, end),
        route=page_state.route,
        phrases=page_state.phrases,
        downloads=page_state.downloads,
        notices=[text for text in page_state.notices if text not in previous_notices],
    )


async def compare_with_reference(
    grader: WebGrader, tree: FileTree, serialized_actions: Sequence[bytes]
) -> str:
    if not serialized_actions:
        raise ToolError("there is nothing to replay; act on `reference` first")
    if len(serialized_actions) > MAX_RECORDED_ACTIONS:
        raise ToolError(
            f"that is over {MAX_RECORDED_ACTIONS} actions; reset `reference` and do fewer"
        )
    try:
        async with (
            asyncio.timeout(COMPARE_TIMEOUT_SECONDS),
            grader.session_factory.open_isolated_session(grader.installed_app) as session,
        ):
            await session.start_app(tree)
            for index, recorded_action in enumerate(map(_deserialize_action, serialized_actions)):
                if lines := await _replay_action(session, recorded_action):
                    step = recorded_action.step
                    description = f"action {index} ({step.action} {step.on or step.text})"
                    position = description if index else "the start"
                    header = f"After {position}; - is the reference, + yours:"
                    return "\n".join(pagination.paginate_lines([header, *lines])[0])
    except (CrashError, TimeoutError) as error:
        raise ToolError(
            f"your app did not get through: {str(error) or 'it took too long'}"
        ) from None
    return f"The pages match after each of {len(serialized_actions) - 1} actions."


async def _replay_action(session: BrowserSession, recorded_action: RecordedAction) -> list[str]:
    try:
        await perform_step(session, recorded_action.step, *recorded_action.points)
    except ToolError as error:
        return [f"+it cannot be done: {error}"]
    first_diff: list[str] = []
    async for _ in poll_page(session):
        if not (lines := recorded_action.diff_snapshot(session.tab.snapshot)):
            return []
        first_diff = first_diff or lines
    return first_diff
