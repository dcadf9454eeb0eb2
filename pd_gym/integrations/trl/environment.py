"""An `environment_factory` for `GRPOTrainer`. TRL then runs the agent loop, in its own process."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any

from pd_gym.curriculum.teacher import Teacher
from pd_gym.engine import get_system_prompt
from pd_gym.episode.settings import Settings, StopReason
from pd_gym.episode.tools import definitions
from pd_gym.errors import UserError
from pd_gym.families.registry import get_family_class
from pd_gym.spec import catalog
from pd_gym.spec.task import Task
from pd_gym.sync_engine import SyncEpisode, get_default_engine

EPISODE_ENDED_MESSAGE = "The episode has ended. Reply with no tool call."


class Environments:
    """The environment factory. It is picklable, as TRL's asynchronous trainer requires."""

    def __init__(self, teacher: Teacher, settings: Settings | None = None) -> None:
        self.teacher = teacher
        self.settings = settings or Settings()
        self._family = teacher.tasks[0].family
        self._tasks_by_seed: dict[int, Task] = {}

    def __call__(self) -> Any:
        tool_classes = get_family_class(self._family).get_tool_classes(self.settings)
        return _create_environment_class(*tool_classes.items())(self)

    def rows(self, groups: int, prompt: str = "") -> list[dict[str, Any]]:
        """Return dataset rows. TRL repeats each for a group, and appends the task's statement."""
        system_message = {"role": "system", "content": prompt or get_system_prompt(self._family)}
        messages = [system_message, {"role": "user", "content": ""}]
        return [{"prompt": messages, "seed": seed} for seed in range(groups)]

    def draw_task(self, seed: int) -> Task:
        """Draw once for each `seed`, so that a group keeps its task as the curriculum changes."""
        return self._tasks_by_seed.get(seed) or self._tasks_by_seed.setdefault(
            seed, self.teacher.draw(seed)
        )


class Environment:
    """One episode at a time. TRL makes a tool of each public method but these two."""

    def __init__(self, factory: Environments) -> None:
        self._factory = factory
        self._episode: SyncEpisode | None = None
        self._outcome_reported = False

    def reset(self, seed: int | None = None, task: str | None = None, **_: Any) -> str:
        if seed is None:
            raise UserError("the dataset needs a `seed` column, for a group to share a task")
        if self._episode:
            self._episode.close()
        selected_task = catalog.get_task(task) if task else self._factory.draw_task(seed)
        self._episode = get_default_engine().open_episode(
            selected_task, seed, self._factory.settings
        )
        self._outcome_reported = False
        return selected_task.statement

    def get_reward(self) -> float | None:
        """Grade the workspace. Return None if it is `ungraded`, which gives no advantage."""
        episode = self._require_episode()
        result = episode.finish(StopReason.NO_TOOL_CALL)
        if not self._outcome_reported:
            self._outcome_reported = True
            self._factory.teacher.observe(episode.task, result.outcome, episode.is_interrupted)
        return result.reward

    def _call_tool(self, name: str, arguments: dict[str, Any]) -> str:
        episode = self._require_episode()
        if episode.result:
            return EPISODE_ENDED_MESSAGE
        return episode.step({"name": name, "arguments": arguments}).text

    def _require_episode(self) -> SyncEpisode:
        if self._episode is None:
            raise UserError("no episode is running; call reset()")
        return self._episode


@functools.cache
def _create_environment_class(
    *named_tool_classes: tuple[str, type[definitions.ToolArguments]],
) -> type:
    """Create the class once: TRL calls `get_reward` only on instances of the first class."""
    tools = dict(named_tool_classes)
    functions = [tool["function"] for tool in definitions.build_tool_schemas(tools)]
    methods = {
        function["name"]: _create_tool_method(function["name"], function["description"], tools)
        for function in functions
    }
    return type("Replay", (Environment,), methods)


def _create_tool_method(
    name: str, description: str, tools: Mapping[str, type[definitions.ToolArguments]]
) -> Callable[..., str]:
    """Return a method with the type hints and docstring that transformers makes a schema of."""

    def call_tool(self: Environment, /, **arguments: Any) -> str:
        return self._call_tool(name, arguments)

    fields, parameter = tools[name].model_fields, inspect.Parameter
    signature = [parameter("self", parameter.POSITIONAL_ONLY)] + [
        parameter(
            key,
            parameter.KEYWORD_ONLY,
            default=parameter.empty if field.is_required() else field.default,
            annotation=field.annotation,
        )
        for key, field in fields.items()
    ]
    argument_lines = "".join(
        f"\n    {key}: {field.description or key}" for key, field in fields.items()
    )
    call_tool.__name__ = name
    call_tool.__doc__ = f"{description}\n\nArgs:{argument_lines}" if fields else description
    call_tool.__annotations__ = {key: field.annotation for key, field in fields.items()}
    call_tool.__dict__["__signature__"] = inspect.Signature(signature)
    return call_tool
