"""The environment class of every `pd_gym/` id."""

import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import gymnasium
import numpy as np
from numpy.typing import NDArray
from PIL import Image

from pd_gym.browser.tab import VIEWPORT_HEIGHT, VIEWPORT_WIDTH
from pd_gym.curriculum.teacher import Teacher
from pd_gym.engine import get_tool_schemas
from pd_gym.episode.core import Episode
from pd_gym.episode.observation import Observation
from pd_gym.episode.settings import Settings, StopReason
from pd_gym.episode.tools import definitions
from pd_gym.errors import UserError, build_unknown_name_error
from pd_gym.gym.spaces import AnyText, ToolCall
from pd_gym.spec import catalog
from pd_gym.spec.serialization import build_model
from pd_gym.sync_engine import SyncEpisode, get_default_engine

GymObservation = dict[str, Any]
GymInfo = dict[str, Any]


def _decode_screenshot(jpeg: bytes | None) -> NDArray[np.uint8]:
    return np.array(
        Image.open(io.BytesIO(jpeg))
        if jpeg
        else Image.new("RGB", (VIEWPORT_WIDTH, VIEWPORT_HEIGHT))
    )


class TaskEnv(gymnasium.Env[GymObservation, definitions.Action]):
    """Tasks of one kind, which the id sets. Keywords not named here are `Settings`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}

    def __init__(
        self,
        apps: Sequence[str] = (),
        depth: catalog.DepthFilter = None,
        suite: str | None = None,
        curriculum: str | None = None,
        curriculum_state: Path | str | None = None,
        kind: str = "repair",
        render_mode: str | None = None,
        **settings: Any,
    ) -> None:
        self.settings = build_model(Settings, settings).resolve_reward()
        if render_mode not in (None, *self.metadata["render_modes"]):
            raise build_unknown_name_error(
                "render mode", render_mode, self.metadata["render_modes"]
            )
        self.render_mode = render_mode

        self.tasks = catalog.tasks(apps, depth, suite, kind)
        if curriculum_state and not curriculum:
            raise UserError("curriculum_state needs a curriculum")
        self.teacher = Teacher(curriculum, self.tasks, curriculum_state) if curriculum else None
        self.tools = get_tool_schemas(kind, self.settings)
        self._tools_family = self.tasks[0].family
        self._episode: SyncEpisode | None = None
        self._is_outcome_reported = False
        self.action_space = ToolCall(tools=[tool["function"]["name"] for tool in self.tools])
        subspaces: dict[str, gymnasium.Space[Any]] = {"text": AnyText()}
        if self.settings.screenshots:
            subspaces["screenshot"] = gymnasium.spaces.Box(
                0, 255, (VIEWPORT_HEIGHT, VIEWPORT_WIDTH, 3), np.uint8
            )
        self.observation_space = gymnasium.spaces.Dict(subspaces)
        self._screenshots: dict[str, bytes] = {}
        """The most recent screenshot of each window."""
        self._last_window_name = ""

    @property
    def episode(self) -> Episode | None:
        """The current episode. It can reach the gold files, so keep it from a policy."""
        return self._episode.async_episode if self._episode else None

    def reset(
        self, *, seed: int | None = None, options: GymInfo | None = None
    ) -> tuple[GymObservation, GymInfo]:
        super().reset(seed=seed)
        options = options or {}
        for key in options.keys() - {"task"}:
            raise build_unknown_name_error("option", key, ["task"])
        episode_seed = int(self.np_random.integers(1 << 31)) if seed is None else seed
        if "task" in options:
            task = catalog.get_task(options["task"])
        elif self.teacher:
            task = self.teacher.draw(episode_seed)
        else:
            task = self.tasks[self.np_random.integers(len(self.tasks))]
        self.close()
        screenshots_enabled = self.settings.screenshots or self.render_mode is not None
        settings = self.settings.model_copy(update={"screenshots": screenshots_enabled})
        self._episode = get_default_engine().open_episode(task, episode_seed, settings)
        self._is_outcome_reported = False
        if task.family != self._tools_family:
            self._tools_family, self.tools = task.family, get_tool_schemas(task.kind, self.settings)
        self._screenshots = {}
        info = {"task": task.id, "app": task.app, "depth": task.depth}
        return self._convert_observation(Observation(task.statement)), info

    def step(self, action: definitions.Action) -> tuple[GymObservation, float, bool, bool, GymInfo]:
        if self._episode is None or self._episode.result:
            raise gymnasium.error.ResetNeeded("no episode is running; call reset()")
        observation = self._episode.step(action)
        step_result = self.finish_episode() if observation.done else (0.0, False, False, {})
        return self._convert_observation(observation), *step_result

    def finish_episode(
        self, reason: StopReason = StopReason.SUBMIT
    ) -> tuple[float, bool, bool, GymInfo]:
        """Grade unless that is done, and return `reward`, `terminated`, `truncated` and `info`."""
        assert self._episode
        result = self._episode.finish(reason)
        if self.teacher and not self._is_outcome_reported:
            self._is_outcome_reported = True
            self.teacher.observe(self._episode.task, result.outcome, self._episode.is_interrupted)
        info = result.to_dict()
        is_ungraded = info.pop("reward") is None
        return result.reward or 0.0, not is_ungraded, is_ungraded, info

    def render(self) -> Any:
        """Return the last screenshots of `reference` and `current`, side by side; black if none."""
        if self.render_mode is None:
            raise UserError('make the environment with render_mode="rgb_array"')
        return np.hstack(
            [
                _decode_screenshot(self._screenshots.get(name))
                for name in get_args(definitions.ToolTarget)
            ]
        )

    def close(self) -> None:
        episode, self._episode = self._episode, None
        if episode:
            episode.close()

    def _convert_observation(self, observation: Observation) -> GymObservation:
        """Add the screenshot of the most recently used window, or a black one if there is none."""
        for name, jpeg in observation.screenshots.items():
            self._screenshots[name], self._last_window_name = jpeg, name
        if not self.settings.screenshots:
            return {"text": observation.text}
        screenshot = _decode_screenshot(self._screenshots.get(self._last_window_name))
        return {"text": observation.text, "screenshot": screenshot}
