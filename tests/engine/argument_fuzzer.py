"""Seeded generation of tool calls with invalid or extreme arguments."""

import json
import random

from pd_gym.episode.tools.pagination import MAX_PAGE_LENGTH


def build_nested_value(depth, wrap_value):
    value = None
    for _ in range(depth):
        value = wrap_value(value)
    return value


def build_cyclic_list():
    items = []
    items += [items, items]
    return items


EXTREME_STRINGS = [
    *("", " ", "\0", "a\0b", "\ud800", "\udc80", "\n", "\r\n", "\x1b[2J", "\u202e", "😀" * 300),
    *("nan", "inf", "-1", "0", "²", "٣", "9" * 5000, "e0", "e1", "e" + "9" * 13, "5,5", "-5,5"),
    *(".", "..", "../" * 300, "a/" * 499, "/dev/zero", "/dev/stdin", "-", "--help", "server.py/a"),
    *("/%", "/%00", "/\n", "/#", "'", "\\", "(", "(a*)*\\1b", "+", "Control+", "{0}", "%s", "${a}"),
    *("x" * 999, "x" * 99_999, " " * (1 << 20), "1,1" + " " * (1 << 20) + "x", "x" * (5 << 20)),
]
EXTREME_VALUES = [
    *(None, True, 0, -1, 1e-320, 1e308, 2**63, 10**5000, float("nan"), float("inf")),
    *([], {}, [[]], [None], [10**5000], ["\ud800"], {"\ud800": "a"}, {"a": "\udc80"}, {1: 2}),
    *(b"\xff", {1, 2}, object(), [""] * 100_000, build_cyclic_list()),
    build_nested_value(5000, lambda value: [value]),
    build_nested_value(5000, lambda value: {"a": value}),
]
VALID_ARGUMENTS = {
    "bash": {"command": "true"},
    "view": {"path": "note.txt"},
    "search": {"pattern": "a"},
    "edit": {"path": "note.txt", "old": "a", "new": "a"},
    "write": {"path": "note.txt", "content": "a"},
}


def generate_actions(tool_schema, seed, action_count):
    """Yield valid calls of a tool in which one or two values are replaced by extreme ones."""
    rng = random.Random(seed)
    name = tool_schema["function"]["name"]
    properties = tool_schema["function"]["parameters"]["properties"]
    for _ in range(action_count):
        arguments = dict(VALID_ARGUMENTS.get(name, {}))
        arguments |= {key: rng.choice(p["enum"]) for key, p in properties.items() if "enum" in p}
        if name == "browser":
            arguments["ref"] = rng.choice(["", "e1", "e2", "5,5"])
        action = {"name": name, "arguments": arguments}
        free_keys = [key for key, schema in properties.items() if "enum" not in schema]
        for _ in range(rng.choice([1, 1, 2])):
            text = rng.choice(EXTREME_STRINGS)
            value = rng.choice([text] * 5 + [[text], {text: text}, *rng.sample(EXTREME_VALUES, 2)])
            if rng.random() < 0.1:
                action[rng.choice(["name", "arguments"])] = value
            else:
                keys = free_keys if free_keys and rng.random() < 0.9 else [*properties, text]
                arguments[rng.choice(keys)] = value
        yield _serialize_if_possible(action) if rng.random() < 0.3 else action


def _serialize_if_possible(action):
    try:
        return json.dumps(action)
    except (TypeError, ValueError, RecursionError):
        return action


def fuzz_tool(episode, tool_name, seed, action_count):
    """Assert that each call gets a bounded UTF-8 observation, and return the error count."""
    schema = next(item for item in episode.tool_schemas if item["function"]["name"] == tool_name)
    error_count = 0
    for index, action in enumerate(generate_actions(schema, seed, action_count)):
        observation = episode.step(action)
        context = f"action {index}: {observation.text[:300]}"
        assert not observation.done and "broke off" not in observation.text, context
        assert len(observation.text.encode().decode()) < 3 * MAX_PAGE_LENGTH, context
        error_count += observation.error
    return error_count
