"""The normalization of a model's reply, so that no output can break a transcript or a request."""

import contextlib
import itertools
import json
import math
import re
from collections.abc import Mapping, Set
from typing import Any

from pd_gym.spec.run import Message

_MAX_NESTING_DEPTH = 32
_MAX_QUOTED_CHARACTERS = 200
_SURROGATE_PATTERN = re.compile("[\ud800-\udfff]")
_TOOL_NAME_PATTERN = re.compile(r"[\w-]{1,64}", re.ASCII)
"""The names that OpenAI's API accepts in a message history."""


def is_portable_json(value: object, max_depth: int = _MAX_NESTING_DEPTH) -> bool:
    """Return whether `value` is shallow JSON with valid Unicode and finite 64-bit numbers.

    Other values make some JSON parser, chat template, tokenizer or `pickle` raise.
    """
    match value:
        case None:
            return True
        case str():
            return not _SURROGATE_PATTERN.search(value)
        case int():
            return value.bit_length() < 64
        case float():
            return math.isfinite(value)
        case dict() if max_depth and all(isinstance(key, str) for key in value):
            return all(is_portable_json(item, max_depth - 1) for item in (*value, *value.values()))
        case list() | tuple() if max_depth:
            return all(is_portable_json(item, max_depth - 1) for item in value)
    return False


def normalize_function_call(function: object) -> dict[str, Any]:
    """Return a portable action. It is malformed for `Episode.step` if `function` is."""
    fields = function if isinstance(function, Mapping) else {}
    name = fields.get("name")
    return {
        "name": _make_portable(name) if isinstance(name, str) else "",
        "arguments": _make_portable(fields.get("arguments")),
    }


def normalize_reply(message: Message, used_call_ids: Set[str] = frozenset()) -> Message:
    """Return `message` with portable values, and a unique id and a function in each tool call."""
    reply: Message = _make_fields_portable(message, "tool_calls") | {"role": "assistant"}
    raw_calls = message.get("tool_calls")
    call_ids = set(used_call_ids)
    # Nine alphanumeric characters, as Mistral's chat templates require.
    generated_ids = (f"call{number:05}" for number in itertools.count())
    for raw_call in raw_calls if isinstance(raw_calls, list | tuple) else ():
        fields = raw_call if isinstance(raw_call, Mapping) else {}
        call_id = fields.get("id")
        if not (isinstance(call_id, str) and call_id and call_id.isprintable()):
            call_id = next(generated_ids)
        while call_id in call_ids:
            call_id = next(generated_ids)
        call_ids.add(call_id)
        function = normalize_function_call(fields.get("function"))
        call = {"id": call_id, "type": "function", "function": function}
        reply.setdefault("tool_calls", []).append(_make_fields_portable(fields, "function") | call)
    return reply


def build_request_message(reply: Message) -> Message:
    """Return the form of a normalized `reply` that later requests contain.

    Servers parse the tool calls of the history, and reject a request with an invalid one.
    """
    calls = [
        call | {"function": _build_request_function(**call["function"])}
        for call in reply.get("tool_calls", ())
    ]
    return reply | {"tool_calls": calls} if calls else reply


def _build_request_function(name: str, arguments: object) -> dict[str, Any]:
    if not (isinstance(arguments, dict) or _is_portable_object_text(arguments)):
        quoted_fields = {"invalid_arguments": str(arguments)[:_MAX_QUOTED_CHARACTERS]}
        arguments = json.dumps(quoted_fields if arguments else {})
    return {
        "name": name if _TOOL_NAME_PATTERN.fullmatch(name) else "invalid_name",
        "arguments": arguments,
    }


def _is_portable_object_text(text: object) -> bool:
    with contextlib.suppress(ValueError, RecursionError):
        if isinstance(text, str) and isinstance(value := json.loads(text), dict):
            return is_portable_json(value)
    return False


def _make_fields_portable(fields: Mapping[str, Any], excluded_key: str) -> dict[str, Any]:
    return {
        key: _make_portable(value)
        for key, value in fields.items()
        if key != excluded_key and is_portable_json(key)
    }


def _make_portable(value: object) -> object:
    """Return `value` if it is portable, and else text that represents it."""
    if is_portable_json(value):
        return value
    if isinstance(value, str):  # In JSON text, the escape denotes the same lone surrogate.
        return value.encode(errors="backslashreplace").decode()
    try:
        return json.dumps(value)
    except (TypeError, ValueError, RecursionError) as error:
        return f"<not serializable: {type(error).__name__}>"
