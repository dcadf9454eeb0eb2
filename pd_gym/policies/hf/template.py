"""The rendering and parsing of tool calls. These templates are saved with the tokenizer."""

import contextlib
import functools
import re
from pathlib import Path
from typing import Any

from trl import chat_template_utils as templates

from pd_gym.errors import UserError
from pd_gym.policies.replies import is_portable_json

_NO_SCHEMAS_PREFIX = "{%- set tools = none -%}"
_PROBE_MESSAGES = [{"role": "user", "content": "QUESTION"}]


def configure_tool_calling(tokenizer: Any, schemas: bool = True) -> None:
    """Keep the model's native tool call format if it can be parsed; else use tools.jinja.

    Without `schemas` no prompt describes the tools, which suits a model that learns them by SFT.
    """
    if not tokenizer.chat_template:
        raise UserError(f"{tokenizer.name_or_path} has no chat template; choose a chat model")
    if "QUESTION" not in tokenizer.apply_chat_template(_PROBE_MESSAGES, tokenize=False):
        tokenizer.chat_template = _read_template("parts.jinja") + tokenizer.get_chat_template()
    renders_calls = templates.supports_tool_calling(tokenizer)
    if renders_calls and not tokenizer.response_template:
        with contextlib.suppress(ValueError):
            templates.add_response_schema(tokenizer)
    if not (renders_calls and tokenizer.response_template):
        tokenizer.response_template = _build_response_template(tokenizer)
        _prepend_template(tokenizer, _read_template("tools.jinja"))
    if not schemas and not tokenizer.get_chat_template().startswith(_NO_SCHEMAS_PREFIX):
        _prepend_template(tokenizer, _NO_SCHEMAS_PREFIX)
    guard_response_parser(tokenizer)


def guard_response_parser(tokenizer: Any) -> None:
    """Make `tokenizer.parse_response` raise ValueError for every reply that is unsafe to use.

    TRL reads such a reply as text with no tool call. Any other exception, or a lone surrogate in
    a tool name, would end the training run.
    """
    tokenizer.parse_response = functools.partial(_parse_portable_response, tokenizer)


def _parse_portable_response(tokenizer: Any, *arguments: Any, **keywords: Any) -> Any:
    try:
        message = type(tokenizer).parse_response(tokenizer, *arguments, **keywords)
    except Exception as error:  # Deep nesting raises RecursionError or MemoryError.
        raise ValueError(f"cannot parse the reply: {type(error).__name__}") from error
    if not is_portable_json(message):
        raise ValueError("the parsed reply is not portable JSON")
    return message


def get_end_of_turn_token_id(tokenizer: Any) -> int:
    token_id: int | None = templates.get_chat_template_end_of_turn_token_id(tokenizer)
    if token_id is None:
        raise UserError(f"the chat template of {tokenizer.name_or_path} has no end-of-turn token")
    return token_id


def _read_template(name: str) -> str:
    return (Path(__file__).parent / name).read_text(encoding="utf-8")


def _prepend_template(tokenizer: Any, text: str) -> None:
    """Prepend `text` to the SFT variant of the template, which TRL finds by exact text."""
    template = tokenizer.get_chat_template()
    with contextlib.suppress(ValueError):
        template = templates.get_training_chat_template(tokenizer) or template
    tokenizer.chat_template = text + template


def _build_response_template(tokenizer: Any) -> dict[str, Any]:
    """Return the transformers response template that parses the format of tools.jinja."""
    generation_prompt = tokenizer.apply_chat_template(
        _PROBE_MESSAGES, tokenize=False, add_generation_prompt=True
    )
    stop_token = tokenizer.decode([get_end_of_turn_token_id(tokenizer)])
    close_pattern = rf"{re.escape(stop_token)}\s*"
    calls_field = {
        "open": "<call>",
        "close_pattern": close_pattern,
        "content": "python-call-list",
        "transform_each": True,
        "transform": {
            "type": "function",
            "function": {"name": "{name}", "arguments": "{arguments}"},
        },
    }
    return {
        "defaults": {"role": "assistant"},
        "start_anchor": generation_prompt.rpartition("QUESTION")[2]
        .rpartition(stop_token)[2]
        .lstrip(),
        "fields": {
            "tool_calls": calls_field,
            "content": {"close_pattern": close_pattern, "content": "text"},
        },
    }
