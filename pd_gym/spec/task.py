"""Tasks of every kind, and the masks that repairs are made of."""

from typing import Literal

from pd_gym.spec.serialization import FrozenModel, VersionedModel

Scope = Literal["logic", "logic_and_ui"]
SCOPES: tuple[Scope, ...] = ("logic", "logic_and_ui")

TaskKind = Literal["atomic", "cumulative", "rebuild", "program"]
Family = Literal["repair", "rebuild", "program"]
"""A group of kinds that have the same tools and grader."""
FAMILIES: dict[str, Family] = {
    "repair": "repair",
    "atomic": "repair",
    "cumulative": "repair",
    "rebuild": "rebuild",
    "program": "program",
}
"""By each accepted value of a `kind` argument."""


class Span(FrozenModel):
    """Bytes `start` to `end` of a baseline file, which `stub` replaces."""

    start: int
    end: int
    stub: str = ""


class SpanContainer(FrozenModel):
    """A block or list that must not be empty. If cuts empty `items`, `whole` is applied."""

    items: tuple[int, int]
    whole: Span


class FileCut(FrozenModel):
    file: str
    sha256: str
    """Of the baseline file to which the offsets refer."""
    spans: tuple[Span, ...]
    holders: tuple[SpanContainer, ...] = ()


class Mask(VersionedModel):
    trace: str
    scope: Scope
    origin: str = "craft"
    lines: int
    """The number of non-blank lines that it removes."""
    cuts: tuple[FileCut, ...]
    hides: tuple[str, ...] = ()
    """Phrases that it removes from the pages of other stages. Their signals ignore them."""


class Task(FrozenModel):
    id: str
    app: str
    """The name of its app or program. The id starts with it and a dot."""
    kind: TaskKind
    scope: Scope | None = None
    """Only a repair has a scope, a lineage, targets and masks."""
    lineage: tuple[str, ...] = ()
    targets: tuple[str, ...] = ()
    """The masked traces, in the order of the lineage."""
    masks: tuple[str, ...] = ()
    """The name of each target's mask."""
    statement: str

    @property
    def depth(self) -> int:
        return len(self.targets)

    @property
    def family(self) -> Family:
        return FAMILIES[self.kind]


class TaskList(VersionedModel):
    tasks: tuple[Task, ...] = ()
    withdrawn: dict[str, str] = {}
    """Tasks that failed their audit, with the reason. The catalog leaves them out."""


class Suite(VersionedModel):
    """curricula/suites/NAME.toml: complete apps, single tasks, or both."""

    about: str = ""
    apps: tuple[str, ...] = ()
    tasks: tuple[str, ...] = ()
