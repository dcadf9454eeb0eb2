"""Verdicts, and the presets that turn them into rewards."""

from typing import Literal

from pydantic import Field

from pd_gym.spec.serialization import FrozenModel, VersionedModel
from pd_gym.spec.task import Task

Outcome = Literal["pass", "fail", "ungraded"]
FailureCategory = Literal["absent", "result", "form"]
"""The control or effect is missing; the effect is wrong; the effect is rendered differently."""


class Reward(VersionedModel):
    """rewards/NAME.toml"""

    about: str = ""
    guards: bool = True
    """Whether the guards must pass after the lineage."""
    all_guards: bool = False
    """Replay every guard, not only those that the patch can affect."""
    score: Literal["binary", "chain", "by_kind"] = "binary"
    """`by_kind` is `binary` for a repair, and `chain` for what is built from nothing."""
    visual: float = Field(default=0, ge=0, le=1)
    """The fraction of the reward that depends on visual similarity to the reference."""

    def compute_value(self, task: Task, outcome: Outcome, chain: float) -> float:
        is_partial = self.score == "chain" or (self.score == "by_kind" and task.family != "repair")
        return chain if is_partial else float(outcome == "pass")


class Failure(FrozenModel):
    trace: str
    """Empty if the failure belongs to no single stage."""
    step: int = 0
    reason: str
    symptom: FailureCategory = "result"


class Stage(FrozenModel):
    trace: str
    """The name of a trace or, for a program, of a case."""
    role: Literal["target", "bridge", "guard"]
    result: Literal["pass", "fail", "not_run"]
    failure: Failure | None = None
    """Set only in families where several stages can fail. `Verdict.failure` is the first."""


class Verdict(FrozenModel):
    outcome: Outcome
    reward: float
    chain: float
    """The fraction of targets that passed. Along a lineage, none passes after a failure."""
    workflows: float | None = None
    """In a rebuild, the fraction of lineages that passed from their root to their leaf."""
    visual: float | None = None
    """Mean visual similarity over the stages that passed, if `Reward.visual` is not 0."""
    stages: tuple[Stage, ...]
    failure: Failure | None = None
