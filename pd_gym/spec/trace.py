"""Traces: browser steps, the inputs that they vary, and what the reference showed."""

from collections.abc import Mapping, Sequence
from string import Template
from typing import Annotated, Literal, Self

from pydantic import Field

from pd_gym.spec.serialization import FrozenModel, VersionedModel

VARIANT_COUNT = 3

TraceName = Annotated[str, Field(pattern=r"^[a-z0-9][a-z0-9-]*$")]
InputVariants = tuple[str, str, str]
"""An input's text for each variant."""
ActionName = Literal[
    "observe", "click", "type", "select", "press", "hover", "focus", "scroll", "drag", "upload",
    "wait", "back", "forward", "reload", "goto", "reset",
]  # fmt: skip
SignalKind = Literal["appeared", "went", "order", "value", "state", "notice", "route", "download"]


class Locator(FrozenModel):
    """An element, in terms of what the observation shows. Texts may hold `${input}`."""

    role: str
    name: str = ""
    near: str = ""
    """Text in the same row or card, where several elements have this role and name."""
    hint: str = ""
    """The attribute that the observation shows for a control with no name."""
    nth: int = Field(default=0, ge=0)

    def substitute_inputs(self, inputs: Mapping[str, str]) -> Self:
        texts = {
            key: substitute_inputs(getattr(self, key), inputs) for key in ("name", "near", "hint")
        }
        return self.model_copy(update=texts)

    def __str__(self) -> str:
        return f'{self.role} "{self.name}"' + (f' near "{self.near}"' if self.near else "")


class Signal(FrozenModel):
    """A phrase that occurs `least` to `most` times. An order has one phrase a line."""

    kind: SignalKind
    text: str
    least: int = 1
    most: int | None = None


class Step(FrozenModel):
    action: ActionName
    on: Locator | None = None
    to: Locator | None = None
    text: str = ""
    expect: tuple[tuple[Signal, ...], ...] = ()
    """For each variant, what the reference showed after this step."""

    def substitute_inputs(self, inputs: Mapping[str, str]) -> Self:
        on, to = (locator and locator.substitute_inputs(inputs) for locator in (self.on, self.to))
        return self.model_copy(
            update={"on": on, "to": to, "text": substitute_inputs(self.text, inputs)}
        )

    def get_signals(self, variant: int) -> tuple[Signal, ...]:
        return self.expect[variant] if self.expect else ()


class Route(FrozenModel):
    """Steps that an explorer chose. The recorder adds signals to create a trace."""

    name: TraceName
    parent: TraceName | None = None
    purpose: str
    """What a user does, for the statement."""
    inputs: dict[str, InputVariants] = {}
    steps: tuple[Step, ...] = Field(min_length=1)


class RouteScript(VersionedModel):
    """script.toml: routes that a script defines."""

    author: str = "script"
    """Stored in each trace as its origin."""
    trace: tuple[Route, ...] = ()


class Trace(Route, VersionedModel):
    origin: str
    """`crawler`, `model:NAME`, or the author of a script."""


def substitute_inputs(text: str, inputs: Mapping[str, str]) -> str:
    return Template(text).safe_substitute(inputs) if "$" in text else text


def get_input_variants(lineage: Sequence[Route]) -> dict[str, InputVariants]:
    return {key: variants for trace in lineage for key, variants in trace.inputs.items()}


def get_inputs(lineage: Sequence[Route], variant: int) -> dict[str, str]:
    return {key: variants[variant] for key, variants in get_input_variants(lineage).items()}
