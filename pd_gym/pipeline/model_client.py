"""The client of the model that `mine` and `craft` query. Every reply is a tool call."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import jinja2
from pydantic import WithJsonSchema

from pd_gym.episode.tools import definitions
from pd_gym.errors import ToolError, UserError
from pd_gym.pipeline.recorder import RejectedError
from pd_gym.policies.chat import ContextOverflowError
from pd_gym.policies.journal import Unavailable
from pd_gym.policies.openai.client import OpenAIChatModel
from pd_gym.policies.openai.config import EndpointConfig
from pd_gym.spec.run import AgentConfig, Message
from pd_gym.spec.serialization import FrozenModel
from pd_gym.spec.trace import Step

ToolArgumentsT = TypeVar("ToolArgumentsT", bound=definitions.ToolArguments)


def render_prompt(path: Path, **values: object) -> str:
    text = path.read_text(encoding="utf-8")
    template = jinja2.Template(text, trim_blocks=True, undefined=jinja2.StrictUndefined)
    return str(template.render(values)).strip()


def build_inline_array_schema(item_type: type[FrozenModel]) -> WithJsonSchema:
    """Build an array schema without `$ref`, which some servers cannot resolve."""
    return WithJsonSchema({"type": "array", "items": item_type.model_json_schema()})


def format_steps(steps: Iterable[Step]) -> list[str]:
    return [
        " ".join(
            str(part)
            for part in (step.action, step.on, step.text and repr(step.text), step.to)
            if part
        )
        for step in steps
    ]


class ModelClient:
    def __init__(self, model_spec: str, base_url: str, context_tokens: int) -> None:
        provider, _, name = model_spec.partition(":")
        if provider != "openai" or not name:
            raise UserError(f"invalid model {model_spec!r}: expected openai:MODEL")
        agent_config = AgentConfig(
            policy=model_spec, context=context_tokens, reply_tokens=min(context_tokens // 4, 8192)
        )
        self.origin = f"model:{name}"
        self.max_source_characters = context_tokens
        """The limit on source text in a prompt: about a third of the context window."""
        self._model = OpenAIChatModel(name, agent_config, EndpointConfig(base_url=base_url))

    def select_texts_within_limit(self, texts: Mapping[str, str]) -> dict[str, str]:
        """Select, in order, each text that still fits in `max_source_characters`."""
        selected, remaining_characters = {}, self.max_source_characters
        for key, text in texts.items():
            if len(text) <= remaining_characters:
                selected[key], remaining_characters = text, remaining_characters - len(text)
        return selected

    async def request_reply(
        self, messages: Sequence[Message], tools: Mapping[str, type[definitions.ToolArguments]]
    ) -> Message:
        try:
            return (
                await self._model.complete(messages, definitions.build_tool_schemas(tools))
            ).message
        except ContextOverflowError:
            raise RejectedError("the prompt exceeds the model's context window") from None
        except Unavailable as error:
            raise UserError(f"{error}; the results so far are saved") from None

    async def request_tool_call(
        self, prompt: str, call_type: type[ToolArgumentsT]
    ) -> ToolArgumentsT:
        """Request a call of `call_type`. Raise `RejectedError` if it is missing or invalid."""
        tools = {call_type.tool_name: call_type}
        reply = await self.request_reply([{"role": "user", "content": prompt}], tools)
        tool_calls: list[dict[str, Any]] = reply.get("tool_calls") or []
        try:
            if not tool_calls:
                raise ToolError("the reply has no tool call")
            return cast(ToolArgumentsT, definitions.parse_action(tool_calls[0]["function"], tools))
        except ToolError as error:
            raise RejectedError("the model's answer is malformed", error) from None
