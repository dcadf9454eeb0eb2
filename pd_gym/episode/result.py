"""The result of an episode, and the grading of its files."""

import logging
from dataclasses import dataclass
from typing import Any, Self

from pd_gym.episode.settings import StopReason
from pd_gym.grading.grader import Grader
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.verdict import Outcome, Reward, Verdict

_logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class EpisodeResult:
    """What a trainer learns at the end of an episode. It names no trace and no signal."""

    outcome: Outcome
    reward: float | None
    """None if the outcome is `ungraded`. Leave such an episode out; do not count it as 0."""
    chain: float
    """The fraction of the targets that passed."""
    workflows: float | None
    """For a rebuild, the fraction of the lineages that passed."""
    visual: float | None
    """With a visual reward, the similarity to the reference."""
    stop_reason: StopReason

    @classmethod
    def from_verdict(cls, verdict: Verdict, stop_reason: StopReason) -> Self:
        reward = None if verdict.outcome == "ungraded" else verdict.reward
        return cls(
            verdict.outcome, reward, verdict.chain, verdict.workflows, verdict.visual, stop_reason
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields as JSON values, without the scores that do not apply to the task."""
        fields = vars(self) | {"stop_reason": str(self.stop_reason)}
        return {key: value for key, value in fields.items() if value is not None or key == "reward"}


async def grade_files(
    grader: Grader, files: FileTree, seed: int, reward: Reward, stop_reason: StopReason
) -> Verdict:
    """Grade `files`. An episode that a fault ended is `ungraded`, even if they would pass.

    Keeping only the passes among interrupted episodes would inflate a score.
    """
    if stop_reason is StopReason.FAULT:
        return grader.create_verdict_without_replay(
            "ungraded", "the episode was cut short by a fault"
        )
    submission = grader.filter_submission(files)
    if submission == grader.initial_files:
        return grader.create_verdict_without_replay("fail", "nothing was changed")
    return await _grade_with_control(grader, submission, seed, reward)


async def _grade_with_control(
    grader: Grader, submission: FileTree, seed: int, reward: Reward
) -> Verdict:
    """Give `fail` if `submission` makes the grader raise both before and after a gold pass.

    A propagated exception would let a policy avoid its 0. One that the gold files cause propagates.
    """
    try:
        return await grader.grade_submission(submission, seed, reward)
    except Exception as error:
        reason = f"grading raised {type(error).__name__}"
        _logger.info("%s; grading the gold files as a control", reason, exc_info=True)
    if (await grader.grade_submission(grader.gold_files, seed, reward)).outcome != "pass":
        return grader.create_verdict_without_replay("ungraded", reason)
    try:
        return await grader.grade_submission(submission, seed, reward)
    except Exception:
        _logger.exception("a submission made the grader raise twice")
        return grader.create_verdict_without_replay("fail", reason)
