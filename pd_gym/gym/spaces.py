"""Spaces for any text and for tool calls. Gymnasium's own `Text` takes a fixed alphabet."""

from collections.abc import Collection, Mapping
from typing import Any

from gymnasium import Space

from pd_gym.episode.settings import Settings
from pd_gym.episode.tools.definitions import Action
from pd_gym.families.registry import get_family_class

_SAMPLE_WORDS = ("save", "list", "name", "error", "user", "item")


class _UnboundedSpace(Space[Any]):
    @property
    def is_np_flattenable(self) -> bool:
        return False

    def __eq__(self, other: object) -> bool:
        return type(other) is type(self)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"

    def _sample_choice(self, *choices: str) -> str:
        return choices[self.np_random.integers(len(choices))]


class AnyText(_UnboundedSpace):
    def contains(self, x: Any) -> bool:
        return isinstance(x, str)

    def sample(self, mask: None = None, probability: None = None) -> str:
        return self._sample_choice(*_SAMPLE_WORDS)


class ToolCall(_UnboundedSpace):
    """The space of all mappings and strings, since a malformed call gets an error observation."""

    def __init__(self, seed: int | None = None, tools: Collection[str] | None = None) -> None:
        super().__init__(seed=seed)
        self._tool_names = tuple(tools or get_family_class("repair").get_tool_classes(Settings()))

    def contains(self, x: Any) -> bool:
        return isinstance(x, Mapping | str)

    def sample(self, mask: None = None, probability: None = None) -> Action:
        """Return a well-formed call of any tool except `submit`."""
        word, ref = self._sample_choice(*_SAMPLE_WORDS), f"e{self.np_random.integers(1, 20)}"
        target = self._sample_choice("reference", "current")
        calls: list[tuple[str, dict[str, str]]] = [
            ("browser", {"target": target, "action": "observe"}),
            ("browser", {"target": target, "action": "click", "ref": ref}),
            ("browser", {"target": target, "action": "type", "ref": ref, "text": word}),
            ("bash", {"command": self._sample_choice("ls", "pwd", f"echo {word}")}),
            ("compare", {}),
            ("view", {"path": "."}),
            ("search", {"pattern": word}),
            ("write", {"path": f"{word}.txt", "content": word}),
            (
                "edit",
                {"path": f"{word}.txt", "old": word, "new": self._sample_choice(*_SAMPLE_WORDS)},
            ),
            ("run", {"target": target, "args": word, "input": f"{word}\n"}),
        ]
        calls = [call for call in calls if call[0] in self._tool_names]
        name, arguments = calls[self.np_random.integers(len(calls))]
        return {"name": name, "arguments": arguments}
