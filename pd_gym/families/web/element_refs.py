"""Targets of browser actions: an element ref, or a point in the screenshot."""

import re

from pd_gym.browser.actions import ActionTarget, ViewportPoint
from pd_gym.browser.snapshot import PageSnapshot
from pd_gym.browser.tab import VIEWPORT_HEIGHT, VIEWPORT_WIDTH
from pd_gym.errors import ToolError
from pd_gym.families.web.tools import BrowserCall

_REF_PATTERN = re.compile(r"\s*\[?(?:ref=)?e?(\d{1,12})\]?\s*")
_POINT_PATTERN = re.compile(
    r"\s*+[(\[]?\s*(-?\d{1,9})(?:\.\d*)?\s*,\s*(-?\d{1,9})(?:\.\d*)?\s*+[)\]]?\s*"
)
"""`\\s*+` is possessive, since backtracking over long whitespace would take quadratic time."""
_HIT_LINE_PATTERN = re.compile(r"at \d+,\d+: e(\d+)\n")


def parse_action_target(text: str, snapshot: PageSnapshot) -> ActionTarget:
    """Return the ref or the point that `text` names, or 0 if `text` is empty."""
    if not text:
        return 0
    if point := _POINT_PATTERN.fullmatch(text):
        x, y = map(int, point.groups())
        if not (0 <= x < VIEWPORT_WIDTH and 0 <= y < VIEWPORT_HEIGHT):
            raise ToolError(
                f"{x},{y} is outside the window, which is {VIEWPORT_WIDTH} by {VIEWPORT_HEIGHT}"
            )
        return ViewportPoint(x, y)
    ref = _REF_PATTERN.fullmatch(text)
    if not ref or not any(node.ref == int(ref[1]) != 0 for node in snapshot.nodes):
        raise ToolError(f"there is no ref {text[:40]} on this page now; observe it again")
    return int(ref[1])


def format_hit_line(target: ActionTarget, ref: int) -> str:
    """Return the line that names the element at the point `target`, or "" if there is none."""
    return f"at {target}: e{ref}\n" if isinstance(target, ViewportPoint) and ref else ""


def parse_hit_ref(call: BrowserCall, result: str) -> int:
    """Return the ref of the element that `call` acted on, or 0."""
    match = _REF_PATTERN.fullmatch(call.ref) or _HIT_LINE_PATTERN.match(result)
    return int(match[1]) if match else 0
