"""The text of a `browser` result: the formatter that writes it and the parser that reads it."""

import difflib
import functools
import itertools
import json
import re
from collections.abc import Sequence

from pd_gym.browser.snapshot import Download, PageSnapshot, SnapshotNode
from pd_gym.episode.tools import definitions, pagination
from pd_gym.families.web.tools import BrowserCall
from pd_gym.spec.run import Turn

_REFERENCE_HEADER = "# reference\n"
_CURRENT_HEADER = "\n\n# current\n"
_DIFF_HEADER = "changed (+ came, - went; observe shows all):"
_EMPTY_DIFF = "nothing changed"
_HUNK_SEPARATOR = "..."

_JSON_STRING_PATTERN = r'"(?:[^"\\\x00-\x1f]|\\["\\bfnrt]|\\u[0-9a-f]{4})*"'
_NODE_PATTERN = re.compile(
    rf"( *)- (\w+)(?: ({_JSON_STRING_PATTERN}))?((?: \[(?!ref=)[\w=-]+\])*?)"
    rf"(?: \[((?:name|href|id|class)=.*?)\])?(?: \[ref=e(\d+)\])?(?:: ({_JSON_STRING_PATTERN}))?"
)
_DIALOG_PATTERN = re.compile(rf"dialog: ({_JSON_STRING_PATTERN})")
_DOWNLOAD_PATTERN = re.compile(rf"download ({_JSON_STRING_PATTERN}): ({_JSON_STRING_PATTERN})")
_HIT_LINE_PATTERN = re.compile(r"\Aat \d+,\d+: e\d+\n")
_TRAILER_PATTERN = re.compile(r"\n(?:\[part \d|note: |browser error: |server log:\n)")


class PageFormatter:
    """The formatter of one app's successive pages. `PageParser` is its inverse."""

    def __init__(self, diffs: bool) -> None:
        self._diffs_enabled = diffs
        self._previous_lines: list[str] = []

    def format_result(self, call: BrowserCall, snapshot: PageSnapshot) -> str:
        """Return one part of `snapshot`, or its diff from the previous page if that is short."""
        lines = list(snapshot.render_lines())
        previous_lines, self._previous_lines = self._previous_lines, lines
        allows_diff = self._diffs_enabled and call.action not in ("observe", "reset")
        if allows_diff and (diff := _format_diff(previous_lines, lines)):
            return diff
        has_part_number = call.action == "observe" and call.text.isdecimal()
        return pagination.format_page(lines, int(call.text[:9]) if has_part_number else 1)


class PageParser:
    """The parser of one app's successive results, which must be passed in transcript order."""

    def __init__(self) -> None:
        self._previous_lines: list[str] = []

    def parse_result(self, text: str) -> PageSnapshot:
        """Return the page that `text` shows. A diff is applied to the previous page."""
        return _parse_lines((self.expand_diff(text) or _strip_annotations(text)).split("\n"))

    def expand_diff(self, text: str) -> str | None:
        """Return the page that results from the diff in `text`, or None if it has no diff."""
        lines = _strip_annotations(text).split("\n")
        if lines[0] in (_DIFF_HEADER, _EMPTY_DIFF):
            self._previous_lines = _apply_diff(self._previous_lines, lines[1:])
            return "\n".join(self._previous_lines)
        if lines[0].startswith("url: "):  # An error or a later part does not replace the page.
            self._previous_lines = lines
        return None


def format_sections(reference_text: str, current_text: str) -> str:
    """Join the two results of a call whose target is `both`."""
    return f"{_REFERENCE_HEADER}{reference_text}{_CURRENT_HEADER}{current_text}"


def split_result_by_target(turn: Turn, call: definitions.ToolArguments | None) -> dict[str, str]:
    """Return the text of `turn` keyed by `reference` and `current`, or `result` for no page."""
    if turn.error or not isinstance(call, BrowserCall):
        return {"result": turn.text}
    if call.target != "both":
        return {call.target: turn.text}
    reference, _, current = turn.text.removeprefix(_REFERENCE_HEADER).partition(_CURRENT_HEADER)
    return {"reference": reference, "current": current}


def _strip_annotations(text: str) -> str:
    """Remove the hit line before the page, and the footer, notes and logs after it."""
    return _TRAILER_PATTERN.split(_HIT_LINE_PATTERN.sub("", text), maxsplit=1)[0]


def _format_diff(old_lines: Sequence[str], new_lines: Sequence[str]) -> str | None:
    """Return a diff with one context line, or None if it is longer than half of the page."""
    diff = list(difflib.unified_diff(old_lines, new_lines, lineterm="", n=1))[2:]
    if 2 * sum(map(len, diff)) > min(sum(map(len, new_lines)), pagination.MAX_PAGE_LENGTH):
        return None
    hunk_lines = (_HUNK_SEPARATOR if line.startswith("@@") else line for line in diff[1:])
    return "\n".join([_DIFF_HEADER if diff else _EMPTY_DIFF, *hunk_lines])


def _apply_diff(old_lines: list[str], diff_lines: Sequence[str]) -> list[str]:
    """Apply each hunk at the first index that matches it, since hunks have no line numbers.

    A hunk with no match lies in a part of the page that was not shown; its lines are appended.
    """
    new_lines: list[str] = []
    unmatched_lines: list[str] = []
    offset = 0
    for is_separator, group in itertools.groupby(diff_lines, _HUNK_SEPARATOR.__eq__):
        if is_separator:
            continue
        hunk = list(group)
        source = [line[1:] for line in hunk if not line.startswith("+")]
        replacement = [line[1:] for line in hunk if not line.startswith("-")]
        indexes: Sequence[int] = range(offset, len(old_lines) - len(source) + 1)
        if not hunk[-1].startswith(" "):  # Only the end of the page has no trailing context.
            indexes = indexes[-1:]
        index = next((i for i in indexes if old_lines[i : i + len(source)] == source), None)
        if index is None:
            unmatched_lines += replacement
        else:
            new_lines += old_lines[offset:index] + replacement
            offset = index + len(source)
    return new_lines + old_lines[offset:] + unmatched_lines


def _parse_lines(lines: Sequence[str]) -> PageSnapshot:
    """Invert `PageSnapshot.render_lines`. A truncated line is omitted."""
    snapshot = PageSnapshot()
    for line in lines:
        if node := _parse_node(line):
            snapshot.nodes.append(node)
        elif match := _DIALOG_PATTERN.fullmatch(line):
            snapshot.dialogs.append(json.loads(match[1]))
        elif match := _DOWNLOAD_PATTERN.fullmatch(line):
            snapshot.downloads.append(Download(*map(json.loads, match.groups())))
        elif line.startswith("url: "):
            snapshot.url = line.removeprefix("url: ")
        elif line.startswith("title: "):
            snapshot.title = line.removeprefix("title: ")
    return snapshot


@functools.lru_cache(maxsize=1 << 14)
def _parse_node(line: str) -> SnapshotNode | None:
    if not (match := _NODE_PATTERN.fullmatch(line)):
        return None
    indent, role, name, state_text, hint, ref, value = match.groups("")
    name, value = (json.loads(text or '""') for text in (name, value))
    states = re.findall(r"\[(.*?)\]", state_text)
    return SnapshotNode(len(indent) // 2, role, name, int(ref or 0), states, value, hint)
