"""The result of a tool call."""

from collections.abc import Mapping
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Observation:
    text: str
    screenshots: Mapping[str, bytes] = field(default_factory=dict)
    """With `Settings.screenshots`, a JPEG file of each window that the call used, by name."""
    error: bool = False
    done: bool = False
    """Whether this step ended the episode, whose `result` is then set."""
