"""The `noop` and `random` baselines."""

from pd_gym.episode.core import Episode
from pd_gym.gym.spaces import ToolCall

SUBMIT_ACTION = {"name": "submit", "arguments": {}}


class NoopPolicy:
    """A policy that submits immediately."""

    async def play(self, episode: Episode) -> None:
        await episode.step(SUBMIT_ACTION)


class RandomPolicy:
    """A policy that makes 20 random tool calls, sampled with the episode's seed."""

    async def play(self, episode: Episode) -> None:
        space = ToolCall(episode.seed, episode.tool_classes)
        for action in [*(space.sample() for _ in range(20)), SUBMIT_ACTION]:
            if episode.result is None:
                await episode.step(action)
