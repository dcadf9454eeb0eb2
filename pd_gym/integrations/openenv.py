"""An OpenEnv server. Each WebSocket session runs one episode after another."""

import functools
import json
import random
import secrets
import uuid
from collections.abc import Mapping, Sequence
from typing import Any

from openenv.core.env_server import Action, Environment, Observation, State, create_fastapi_app
from openenv.core.env_server.types import EnvironmentMetadata
from pydantic import ConfigDict, Field
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

import pd_gym
from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError, build_unknown_name_error
from pd_gym.policies.replies import normalize_function_call
from pd_gym.spec.images import encode_screenshots
from pd_gym.spec.task import Task
from pd_gym.spec.verdict import Outcome
from pd_gym.sync_engine import SyncEpisode, get_default_engine


class OpenEnvAction(Action):
    """A tool call. It accepts any value, since a malformed call gets an error observation."""

    model_config = ConfigDict(extra="ignore")
    name: Any = Field(default=None, description="The tool.")
    arguments: Any = Field(default=None, description="An object, or its JSON text.")


class OpenEnvObservation(Observation):
    text: str = Field(description="The statement after a reset, the tool's result after a step.")
    error: bool = False
    screenshots: dict[str, str] = Field(default={}, description="Data URLs, by window.")
    tools: list[dict[str, Any]] = Field(default=[], description="After a reset, their schemas.")
    outcome: Outcome | None = Field(default=None, description="`ungraded` has no reward.")
    chain: float | None = None
    workflows: float | None = None
    visual: float | None = None
    stop_reason: str | None = None


class OpenEnvState(State):
    task: str | None = None


class OpenEnvSession(Environment):
    SUPPORTS_CONCURRENT_SESSIONS = True

    def __init__(self, tasks: Mapping[str, Task], settings: Settings) -> None:
        super().__init__()
        self._tasks = tasks
        self._settings = settings
        self._episode: SyncEpisode | None = None
        self._episode_id: str | None = None

    def reset(
        self,
        seed: int | None = None,
        episode_id: str | None = None,
        task: str | None = None,
        **unknown_options: object,
    ) -> OpenEnvObservation:
        """Start an episode. If `task` is None, sample one with `seed`."""
        for key in unknown_options:
            raise build_unknown_name_error("option", key, ["seed", "episode_id", "task"])
        if task is not None and str(task) not in self._tasks:
            raise build_unknown_name_error("task of this server", task, self._tasks)
        if seed is None:
            seed = secrets.randbits(31)
        elif not isinstance(seed, int) or seed < 0:
            raise UserError(f"seed must be an integer of 0 or more, not {seed!r}")
        selected_task = self._tasks[task or random.Random(seed).choice(list(self._tasks))]
        self.close()
        self._episode = episode = get_default_engine().open_episode(
            selected_task, seed, self._settings
        )
        self._episode_id = episode_id or str(uuid.uuid4())
        return OpenEnvObservation(text=episode.task.statement, tools=episode.tool_schemas)

    def step(
        self, action: OpenEnvAction, timeout_s: float | None = None, **_: object
    ) -> OpenEnvObservation:
        if self._episode is None:
            raise UserError("no episode is running; reset and step over the WebSocket, /ws")
        observation = self._episode.step({"name": action.name, "arguments": action.arguments})
        result = self._episode.result
        result_fields = {
            "reward": 0.0,
            **(result.to_dict() if result else {}),
            "done": observation.done,
        }
        urls = encode_screenshots(observation.screenshots)
        return OpenEnvObservation(
            text=observation.text, error=observation.error, screenshots=urls, **result_fields
        )

    @property
    def state(self) -> OpenEnvState:
        if self._episode is None:
            return OpenEnvState()
        episode = self._episode
        return OpenEnvState(
            episode_id=self._episode_id, step_count=episode.step_count, task=episode.task.id
        )

    def get_metadata(self) -> EnvironmentMetadata:
        return EnvironmentMetadata(name="pd_gym", description=pd_gym.__doc__)

    def close(self) -> None:
        episode, self._episode = self._episode, None
        if episode:
            episode.close()


def create_openenv_app(tasks: Sequence[Task], settings: Settings, sessions: int) -> ASGIApp:
    app = create_fastapi_app(
        functools.partial(OpenEnvSession, {task.id: task for task in tasks}, settings),
        OpenEnvAction,
        OpenEnvObservation,
        max_concurrent_envs=sessions,
        env_name="pd_gym",
        state_cls=OpenEnvState,
    )
    app.add_exception_handler(UserError, lambda _, error: JSONResponse({"detail": str(error)}, 400))
    return _normalize_step_frames(app)


def _normalize_step_frames(app: ASGIApp) -> ASGIApp:
    """Rewrite actions for which OpenEnv would end the session or send no observation."""

    async def handle_connection(scope: Scope, receive: Receive, send: Send) -> None:
        async def receive_message() -> Message:
            message = await receive()
            if message["type"] == "websocket.receive" and message.get("text"):
                return {**message, "text": _normalize_frame(message["text"])}
            return message

        await app(scope, receive_message, send)

    return handle_connection


def _normalize_frame(text: str) -> str:
    try:
        frame = json.loads(text)
    except (ValueError, RecursionError):  # Only a model's output makes a client's frame invalid.
        frame = {"type": "step"}
    if not (isinstance(frame, dict) and frame.get("type") == "step"):
        return text
    return json.dumps({"type": "step", "data": normalize_function_call(frame.get("data"))})
