"""The schemas of curricula/NAME.toml and of a curriculum's state."""

from typing import Self

from pydantic import Field, model_validator

from pd_gym.spec.serialization import FrozenModel, VersionedModel


class StagedConfig(FrozenModel):
    threshold: float = Field(default=0.7, gt=0, le=1)
    """The success rate over a full window that unlocks the next depth."""
    review: float = Field(default=0.2, ge=0, lt=1)
    """The fraction of draws from earlier depths."""


class AdaptiveConfig(FrozenModel):
    floor: float = Field(default=0.02, gt=0, le=1)
    """The weight of a task that always passes or always fails. At 50% it is `floor` + 1."""


class MixtureComponent(FrozenModel):
    weight: float = Field(gt=0, allow_inf_nan=False)
    apps: tuple[str, ...] = ()
    depth: int | tuple[int, int] | None = None
    """One depth, or an inclusive range."""


class Curriculum(VersionedModel):
    about: str = ""
    window: int = Field(default=20, ge=1)
    """The number of outcomes stored for each depth and each task."""
    staged: StagedConfig | None = None
    adaptive: AdaptiveConfig | None = None
    mixture: tuple[MixtureComponent, ...] = ()

    @model_validator(mode="after")
    def _validate_single_kind(self) -> Self:
        if sum(map(bool, (self.staged, self.adaptive, self.mixture))) != 1:
            raise ValueError("give one of [staged], [adaptive] and [[mixture]]")
        return self


class CurriculumState(VersionedModel):
    stage: int = 0
    """A staged curriculum is at the smallest depth that is at least this value."""
    by_depth: dict[int, tuple[int, ...]] = {}
    """The latest outcomes, oldest first: 1 for a pass and 0 for a fail."""
    by_task: dict[str, tuple[int, ...]] = {}
