"""A reinforcement-learning environment for reference-guided web development."""

import importlib
from typing import TYPE_CHECKING, Any

import gymnasium
from gymnasium.envs.registration import WrapperSpec

if TYPE_CHECKING:
    from pd_gym.engine import Engine, get_system_prompt, get_tool_schemas, list_tasks
    from pd_gym.episode.core import Episode
    from pd_gym.episode.observation import Observation
    from pd_gym.episode.result import EpisodeResult
    from pd_gym.episode.settings import Settings, StopReason
    from pd_gym.errors import ClosedError, UserError
    from pd_gym.spec.task import Task
    from pd_gym.spec.verdict import Reward
    from pd_gym.sync_engine import SyncEngine, SyncEpisode, shutdown

__all__ = [
    "ClosedError",
    "Engine",
    "Episode",
    "EpisodeResult",
    "Observation",
    "Reward",
    "Settings",
    "StopReason",
    "SyncEngine",
    "SyncEpisode",
    "Task",
    "UserError",
    "get_system_prompt",
    "get_tool_schemas",
    "list_tasks",
    "shutdown",
]

_PUBLIC_NAMES_BY_MODULE = {
    "engine": ("Engine", "get_system_prompt", "get_tool_schemas", "list_tasks"),
    "episode.core": ("Episode",),
    "episode.observation": ("Observation",),
    "episode.result": ("EpisodeResult",),
    "episode.settings": ("Settings", "StopReason"),
    "errors": ("ClosedError", "UserError"),
    "spec.task": ("Task",),
    "spec.verdict": ("Reward",),
    "sync_engine": ("SyncEngine", "SyncEpisode", "shutdown"),
}


def __getattr__(name: str) -> Any:
    """Import a public name on first use, which keeps `import pd_gym` fast."""
    for module, names in _PUBLIC_NAMES_BY_MODULE.items():
        if name in names:
            return getattr(importlib.import_module(f"pd_gym.{module}"), name)
    raise AttributeError(f"module 'pd_gym' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


for _kind in ("repair", "rebuild", "program"):
    gymnasium.register(
        f"pd_gym/{_kind.title()}-v0",
        entry_point="pd_gym.gym.env:TaskEnv",
        kwargs={"kind": _kind},
        additional_wrappers=(
            WrapperSpec("GradeOnTimeLimit", "pd_gym.gym.time_limit:GradeOnTimeLimit", {}),
        ),
    )
