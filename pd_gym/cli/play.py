"""The `pd-gym play` command."""

import json
import sys

from pd_gym.cli import options
from pd_gym.cli.settings_options import add_settings_options
from pd_gym.episode.settings import Settings


def _read_action(max_length: int) -> str:
    """Read one line. Of a line over `max_length` characters, keep only enough to reject it."""
    max_bytes = 4 * (max_length + 2)  # A character has up to 4 bytes, and there may be a BOM.
    line = remainder = sys.stdin.buffer.readline(max_bytes) or b'{"name": "submit"}'
    while len(remainder) == max_bytes and not remainder.endswith(b"\n"):
        remainder = sys.stdin.buffer.readline(max_bytes)
    action = line.decode("utf-8-sig", errors="replace")
    return action if len(line) == max_bytes else action.strip()


@add_settings_options()
def play_task(task: options.TaskId, seed: options.Seed = 0, *, settings: Settings) -> None:
    """Play a task over standard input and output.

    Each line in is an action such as {"name": "view", "arguments": {"path": "."}}, and each line
    out is a result. The first has the statement and the tools. The end of the input submits.
    """
    from pd_gym.episode.tools.definitions import MAX_ACTION_LENGTH
    from pd_gym.spec.images import encode_screenshots
    from pd_gym.sync_engine import get_default_engine

    def print_line(text: str, **extra_fields: object) -> None:
        fields = {"text": text, "reward": 0.0, "terminated": False, "truncated": False}
        if result := episode.result:
            fields["truncated" if result.reward is None else "terminated"] = True
            fields |= result.to_dict() | {"reward": result.reward or 0.0}
        print(json.dumps(fields | extra_fields), flush=True)

    with get_default_engine().open_episode(task, seed, settings) as episode:
        print_line(episode.task.statement, tools=episode.tool_schemas)
        while episode.result is None:
            if action := _read_action(MAX_ACTION_LENGTH):
                observation = episode.step(action)
                urls = encode_screenshots(observation.screenshots)
                print_line(observation.text, **({"screenshots": urls} if urls else {}))
