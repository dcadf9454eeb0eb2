"""The agent loop that all chat models share. A model only has to implement `complete`."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from pd_gym.engine import get_system_prompt
from pd_gym.episode.core import Episode
from pd_gym.episode.settings import StopReason
from pd_gym.policies import journal
from pd_gym.policies.history import MessageHistory, estimate_tokens, load_prompt
from pd_gym.spec import images
from pd_gym.spec.run import AgentConfig, Message, TokenRecord, Usage

MAX_REPLIES_WITHOUT_TOOL_CALL = 3
"""This many consecutive replies with no tool call end an episode."""


class ContextOverflowError(Exception):
    """The messages exceed the model's context window."""


class HistoryRejectedError(journal.Unavailable):
    """The server accepted the first request, but rejects what the model has added to it."""


@dataclass(frozen=True)
class Reply:
    message: Message
    usage: Usage
    tokens: TokenRecord | None = None


class ChatModel(Protocol):
    async def complete(self, messages: Sequence[Message], tools: list[dict[str, Any]]) -> Reply:
        """Return the next reply, or raise `ContextOverflowError` or `journal.Unavailable`."""


class MeteredModel:
    """A wrapper that meters the requests of a model which does not use the event log itself."""

    def __init__(self, model: ChatModel) -> None:
        self._model = model

    async def complete(self, messages: Sequence[Message], tools: list[dict[str, Any]]) -> Reply:
        async with journal.get_event_log().meter_request() as usage_record:
            reply = await self._model.complete(messages, tools)
            usage_record.usage = reply.usage
        return reply


class ChatPolicy:
    def __init__(self, model: ChatModel, agent: AgentConfig) -> None:
        self.model = model
        self.agent = agent

    async def play(self, episode: Episode) -> None:
        if stop_reason := await self._run_agent_loop(episode):
            await episode.finish(stop_reason)

    async def _run_agent_loop(self, episode: Episode) -> StopReason | None:
        """Return the limit that was reached, or None if a step ended the episode."""
        agent, tools = self.agent, episode.tool_schemas
        system_prompt = agent.prompt or get_system_prompt(episode.task.family)
        history = MessageHistory(
            system_prompt, episode.task.statement, estimate_tokens(tools), journal.get_event_log()
        )
        max_prompt_tokens = agent.context - agent.reply_tokens
        total_usage, replies_without_call = Usage(), 0
        while episode.result is None:
            if agent.episode_tokens and total_usage.reply_tokens >= agent.episode_tokens:
                return StopReason.TOKENS
            if agent.episode_cost and total_usage.cost >= agent.episode_cost:
                return StopReason.COST
            if history.token_count > max_prompt_tokens and not (
                agent.compact and history.compact_messages(max_prompt_tokens)
            ):
                return StopReason.CONTEXT
            try:
                reply = await self.model.complete(history.messages, tools)
            except ContextOverflowError:
                max_prompt_tokens = history.token_count * 9 // 10
                continue
            except HistoryRejectedError as error:
                # A model can provoke this, so it must end as `policy_error`, not as `fault`.
                raise RuntimeError(error) from None
            total_usage += reply.usage
            reported_tokens = reply.usage.prompt_tokens + reply.usage.reply_tokens
            message = history.add_reply(reply.message, reported_tokens, reply.tokens)
            if tool_calls := message.get("tool_calls"):
                replies_without_call = 0
                await _run_tool_calls(episode, tool_calls, history)
                continue
            replies_without_call += 1
            if replies_without_call == MAX_REPLIES_WITHOUT_TOOL_CALL:
                return StopReason.NO_TOOL_CALL
            history.add_message({"role": "user", "content": load_prompt("no_call")})
        return None


async def _run_tool_calls(
    episode: Episode, tool_calls: Sequence[dict[str, Any]], history: MessageHistory
) -> None:
    """Run `tool_calls` in order. Append their results, then the last screenshot of each window."""
    screenshots: dict[str, bytes] = {}
    for call in tool_calls:
        if episode.result is None:
            observation = await episode.step(call["function"])
            history.add_message(
                {"role": "tool", "tool_call_id": call["id"], "content": observation.text}
            )
            screenshots |= observation.screenshots
    if screenshots:
        history.add_message(images.build_screenshot_message(images.encode_screenshots(screenshots)))
