"""An episode as JSON for the HTML viewer, truncated to a bounded size."""

import io
import itertools
import json
import math
from collections.abc import Iterator, Sequence
from typing import Any

from PIL import Image

from pd_gym.families.web.page_text import PageParser, split_result_by_target
from pd_gym.report.analysis.behavior import parse_turn_call
from pd_gym.rollout.screenshot_store import ScreenshotStore
from pd_gym.spec import images
from pd_gym.spec.run import Record, Transcript, Turn

MAX_TOTAL_STEP_CHARACTERS = 400_000
"""The limit for all steps of one episode together."""
MAX_TEXT_CHARACTERS = 40_000
"""The limit for a patch, a statement, a failure or one step."""
MAX_SCREENSHOT_COUNT = 16
"""The limit for one episode."""

_MAX_TITLE_CHARACTERS = 90


def build_trajectory(
    record: Record, transcript: Transcript, screenshot_store: ScreenshotStore
) -> dict[str, Any]:
    max_step_length = min(
        MAX_TEXT_CHARACTERS, MAX_TOTAL_STEP_CHARACTERS // max(len(transcript.turns), 1)
    )
    assistant_texts = itertools.chain(_iterate_assistant_texts(transcript), itertools.repeat(""))
    parsers = {"reference": PageParser(), "current": PageParser()}
    failure = record.failure and {
        **record.failure.model_dump(),
        "reason": _truncate_text(record.failure.reason, MAX_TEXT_CHARACTERS),
    }
    included_fields = {"task", "depth", "outcome", "reward", "chain", "stop_reason"}
    return {
        **record.model_dump(include=included_fields),
        "stages": [stage.model_dump(exclude={"failure"}) for stage in record.stages],
        "key": record.key,
        "failure": failure,
        "error": _truncate_text(record.error, MAX_TEXT_CHARACTERS),
        "statement": _truncate_text(transcript.statement, MAX_TEXT_CHARACTERS),
        "patch": _truncate_text(transcript.patch, MAX_TEXT_CHARACTERS),
        "steps": [
            _build_step(turn, next(assistant_texts), max_step_length, parsers)
            for turn in transcript.turns
        ],
        "thumbnails": _create_thumbnails(transcript.turns, screenshot_store),
    }


def _create_thumbnails(turns: Sequence[Turn], screenshot_store: ScreenshotStore) -> dict[str, str]:
    """Return half-size data URLs by path, sampled evenly from `turns` and including the last."""
    names = list(dict.fromkeys(name for turn in turns for name in turn.screenshots.values()))
    thumbnails = {}
    for name in names[:: -max(math.ceil(len(names) / MAX_SCREENSHOT_COUNT), 1)]:
        buffer = io.BytesIO()
        Image.open(screenshot_store.resolve_path(name)).reduce(2).save(buffer, "jpeg", quality=60)
        thumbnails[name] = images.encode_data_url(buffer.getvalue())
    return thumbnails


def _truncate_text(text: str, max_length: int) -> str:
    return (
        text
        if len(text) <= max_length
        else f"{text[:max_length]}\n[{len(text) - max_length} more characters]"
    )


def _iterate_assistant_texts(transcript: Transcript) -> Iterator[str]:
    """Yield, for each tool call, the text that the model wrote since the previous call."""
    pending_texts = []
    for event in (event for context in transcript.contexts for event in context if event.sampled):
        pending_texts.append(str(event.message.get("content") or ""))
        for _ in event.message.get("tool_calls") or ():
            yield "\n\n".join(filter(None, pending_texts))
            pending_texts = []


def _build_step(
    turn: Turn, assistant_text: str, max_step_length: int, parsers: dict[str, PageParser]
) -> dict[str, Any]:
    call = parse_turn_call(turn)
    if call is None:
        tool, arguments = "malformed", {"action": json.dumps(turn.action)}
    else:
        tool, arguments = call.tool_name, call.model_dump(exclude_unset=True)
    texts = split_result_by_target(turn, call)
    for target, parser in parsers.items():
        if target in texts and (page := parser.expand_diff(texts[target])):
            texts = {"result": turn.text, target: page}  # The viewer compares full pages.
    arguments_text = "\n".join(f"{key}: {value}" for key, value in arguments.items())
    remaining_length = (
        max_step_length
        - min(len(assistant_text), max_step_length // 4)
        - min(len(arguments_text), max_step_length // 4)
    )
    return {
        "tool": tool,
        "title": " ".join(" ".join(map(str, arguments.values())).split())[:_MAX_TITLE_CHARACTERS],
        "error": turn.error,
        "screenshots": turn.screenshots,
        "assistant_text": _truncate_text(assistant_text, max_step_length // 4),
        "arguments": _truncate_text(arguments_text, max_step_length // 4),
        **{
            target: _truncate_text(text, remaining_length // len(texts))
            for target, text in texts.items()
        },
    }
