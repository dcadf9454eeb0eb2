"""The policy interface."""

from typing import Protocol

from pd_gym.episode.core import Episode


class Policy(Protocol):
    """An agent. One instance runs many episodes on one event loop, so it must never block."""

    async def play(self, episode: Episode) -> None:
        """Call `episode.step` until `episode.result` is set, or end it with `episode.finish`."""
