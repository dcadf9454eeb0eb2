"""A wrapper that grades the workspace at Gymnasium's `max_episode_steps`, as at `max_steps`."""

from typing import Any, SupportsFloat, cast

import gymnasium

from pd_gym.episode.settings import StopReason
from pd_gym.episode.tools.definitions import Action
from pd_gym.gym.env import GymObservation, TaskEnv


class GradeOnTimeLimit(
    gymnasium.Wrapper[GymObservation, Action, GymObservation, Action],
    gymnasium.utils.RecordConstructorArgs,
):
    """`gym.make` applies this outside `TimeLimit`, which truncates without telling the episode."""

    def __init__(self, env: gymnasium.Env[GymObservation, Action]) -> None:
        gymnasium.utils.RecordConstructorArgs.__init__(self)
        gymnasium.Wrapper.__init__(self, env)

    def step(
        self, action: Action
    ) -> tuple[GymObservation, SupportsFloat, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self.env.step(action)
        if truncated:
            return observation, *cast(TaskEnv, self.unwrapped).finish_episode(StopReason.STEPS)
        return observation, reward, terminated, truncated, info
