"""An episode's contexts, and their conversion to trainers' message formats."""

import json
from collections.abc import Callable, Sequence
from typing import Any

import orjson

from pd_gym.report.analysis.behavior import parse_turn_call
from pd_gym.rollout.screenshot_store import ScreenshotStore
from pd_gym.spec import images
from pd_gym.spec.run import Message, MessageEvent, Plan, Record, Transcript

MessageContext = Sequence[MessageEvent]

_OPENAI_FIELDS = ("role", "content", "tool_call_id")


class ExportSkipError(Exception):
    """An episode or a context cannot be exported. The message is the reason."""


def extract_contexts(plan: Plan, record: Record, transcript: Transcript) -> list[MessageContext]:
    """Return each context up to its last sampled reply. The model never saw later messages."""
    contexts: list[MessageContext] = []
    is_scripted = record.privileged and not transcript.contexts
    for context in [_synthesize_context(plan, transcript)] if is_scripted else transcript.contexts:
        if reply_indexes := [index for index, event in enumerate(context) if event.sampled]:
            contexts.append(context[: reply_indexes[-1] + 1])
    if not contexts:
        raise ExportSkipError("episodes with no model's reply")
    return contexts


def _synthesize_context(plan: Plan, transcript: Transcript) -> MessageContext:
    """Build a model's context from a scripted policy's calls, omitting malformed ones."""
    messages: list[Message] = [
        {"role": "system", "content": plan.agent.prompt},
        {"role": "user", "content": transcript.statement},
    ]
    for index, turn in enumerate(transcript.turns):
        if call := parse_turn_call(turn):
            arguments = call.model_dump_json(exclude_unset=True)
            function = {"name": call.tool_name, "arguments": arguments}
            tool_call = {"id": f"call_{index}", "type": "function", "function": function}
            messages.append({"role": "assistant", "content": "", "tool_calls": [tool_call]})
            messages.append({"role": "tool", "tool_call_id": tool_call["id"], "content": turn.text})
            if turn.screenshots:
                messages.append(images.build_screenshot_message(turn.screenshots))
    return [
        MessageEvent(message=message, sampled=message["role"] == "assistant")
        for message in messages
    ]


def build_trl_messages(context: MessageContext) -> list[Message]:
    """Convert `context` for TRL: arguments are objects, and a result has its tool's name."""
    messages, tool_names = [], {}
    for message in (event.message for event in context):
        converted_message = {"role": message["role"], "content": message.get("content") or ""}
        if reasoning := message.get("reasoning_content") or message.get("reasoning"):
            converted_message["reasoning_content"] = reasoning
        if calls := message.get("tool_calls"):
            tool_names = {call["id"]: call["function"].get("name") for call in calls}
            converted_message["tool_calls"] = [
                {"type": "function", "function": _parse_function_call(call["function"])}
                for call in calls
            ]
        if message["role"] == "tool":
            converted_message["name"] = tool_names[message["tool_call_id"]]
        messages.append(converted_message)
    return messages


def convert_to_content_parts(
    messages: Sequence[Message], create_image_part: Callable[[str], Message]
) -> list[Message]:
    """Convert each content to a list of parts, since TRL moves images before a plain string."""
    return [
        {**message, "content": [{"type": "text", "text": message["content"]}]}
        if isinstance(message["content"], str)
        else images.replace_image_parts(message, create_image_part)
        for message in messages
    ]


def build_openai_messages(
    context: MessageContext, screenshot_store: ScreenshotStore
) -> list[Message]:
    """Convert `context` for OpenAI: arguments are JSON text; carried-over replies weigh 0."""
    messages = []
    for event in context:
        message = images.replace_image_urls(event.message, screenshot_store.read_data_url)
        converted_message: Message = {key: message[key] for key in _OPENAI_FIELDS if key in message}
        if calls := message.get("tool_calls"):
            converted_message["tool_calls"] = [
                {
                    "id": call["id"],
                    "type": "function",
                    "function": _serialize_function_call(call["function"]),
                }
                for call in calls
            ]
        if message["role"] == "assistant":
            converted_message["weight"] = int(event.sampled)
        messages.append(converted_message)
    return messages


def _serialize_function_call(function: dict[str, Any]) -> dict[str, Any]:
    arguments = function.get("arguments") or {}
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"name": function.get("name") or "", "arguments": text}


def _parse_function_call(function: dict[str, Any]) -> dict[str, Any]:
    serialized_call = _serialize_function_call(function)
    try:
        arguments = orjson.loads(serialized_call["arguments"])
    except ValueError:
        arguments = None
    if not isinstance(arguments, dict):
        raise ExportSkipError("contexts with arguments that are no JSON object")
    return {**serialized_call, "arguments": arguments}
