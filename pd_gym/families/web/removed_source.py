"""Detection of source code that a task's masks removed, in text from the reference.

A fingerprint is a removed line, or a segment of a long one, that includes code. Text that lies
entirely inside a string or between tags is never one, since the reference may render it.
"""

import asyncio
import functools
import html
import itertools
import re
import urllib.parse
from collections.abc import Iterable, Iterator

from pd_gym.browser.snapshot import PageSnapshot
from pd_gym.families.web import source_literals
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.trace import Trace

_SEGMENT_BYTES = 40
"""The minimum size of a segment. Segments match a line that is truncated or wrapped."""
_MIN_BRACKETED_LENGTH, _MIN_UNBRACKETED_LENGTH = 12, 24
"""Code without brackets or quotes must be longer, since `page = 2` also occurs in URLs."""
_MAX_ESCAPE_DEPTH = 3

_LINE_PATTERN = re.compile(rb"\S(?:[^\n]*\S)?")
_CODE_PATTERN = re.compile(rb"[A-Za-z#/]")
_JSON_CONSTANT_PATTERN = re.compile(rb"\b(?:true|false|null)\b")
_BRACKET_PATTERN = re.compile(rb"""[(\[{<;"'`]""")
_OPERATOR_PATTERN = re.compile(rb"[^\w\s,]")
_TEMPLATE_DELIMITER_PATTERN = re.compile(r"\{[{%]|\$\{|%\}|^#")
_UNICODE_ESCAPE_PATTERN = re.compile(r"\\u([0-9a-fA-F]{4})")
_BACKSLASH_PATTERN = re.compile(r"\\+[nrt]?")
_REPEATED_QUOTE_PATTERN = re.compile(r"""(["'])\1+""")


def normalize_source(text: str) -> str:
    """Remove whitespace, and the escaping of HTML, URLs, JSON, CSV and SQL."""
    for _ in range(_MAX_ESCAPE_DEPTH):
        escaped_text = text
        text = _UNICODE_ESCAPE_PATTERN.sub(lambda match: chr(int(match[1], 16)), text)
        text = urllib.parse.unquote(html.unescape(text))
        if text == escaped_text:
            break
    words = _BACKSLASH_PATTERN.sub("", text).replace("+", " ").split()
    return _REPEATED_QUOTE_PATTERN.sub(r"\1", "".join(words))


class RemovedSource:
    """The fingerprints of one task, computed on first use and shared by its episodes."""

    def __init__(
        self, gold_files: FileTree, masked_files: FileTree, traces: Iterable[Trace] = ()
    ) -> None:
        self._gold_files = gold_files
        self._masked_files = masked_files
        self._traces = traces
        self._template_output: set[str] = set()
        """The fingerprints that a template copies to its output, such as an HTML export."""

    @functools.cached_property
    def fingerprints(self) -> frozenset[str]:
        fingerprints: set[str] = set()
        for path, content in self._gold_files.items():
            if content != (masked_content := self._masked_files.get(path, b"")):
                file_fingerprints = set(_iter_fingerprints(path, content, masked_content))
                fingerprints |= file_fingerprints
                if not source_literals.is_program_file(path) and _has_template_tag(content):
                    self._template_output.update(
                        text
                        for text in file_fingerprints
                        if not _TEMPLATE_DELIMITER_PATTERN.search(text)
                    )
        return frozenset(fingerprints)

    def match_text(self, text: str) -> set[str]:
        """Return the fingerprints that occur in `text`."""
        normalized_text = normalize_source(text) if self.fingerprints else ""
        return {item for item in self.fingerprints if item in normalized_text}

    def match_snapshot(self, snapshot: PageSnapshot) -> set[str]:
        """Return the fingerprints in all of `snapshot`, including those that span several nodes."""
        texts = [snapshot.url, snapshot.title, *snapshot.dialogs]
        texts += [download.name for download in snapshot.downloads]
        texts += [text for node in snapshot.nodes for text in (node.name, node.value)]
        texts += [node.hint for node in snapshot.nodes]
        matches = self.match_text("\n".join(texts))
        for download in snapshot.downloads:
            download_matches = self.match_text(download.text)
            is_raw = _has_template_tag(download.text.encode())
            matches |= download_matches if is_raw else download_matches - self._template_output
        return matches

    async def has_secret(self, matches: set[str]) -> bool:
        """Return whether one of `matches` is in neither the masked app nor a recorded signal."""
        return bool(
            matches and matches - await asyncio.to_thread(lambda: self._public_fingerprints)
        )

    @functools.cached_property
    def _public_fingerprints(self) -> set[str]:
        """This reads the entire app, so it is computed only after a match."""
        signals = {
            signal.text
            for trace in self._traces
            for step in trace.steps
            for signal in itertools.chain(*step.expect)
        }
        text_files = (content for content in self._masked_files.values() if b"\0" not in content)
        texts = ["\0".join(signals), *(content.decode(errors="ignore") for content in text_files)]
        return set().union(*map(self.match_text, texts))


def _has_template_tag(content: bytes) -> bool:
    return bool(source_literals.TEMPLATE_TAG_PATTERN.search(content))


def _iter_fingerprints(path: str, content: bytes, masked_content: bytes) -> Iterator[str]:
    code = source_literals.blank_literals(path, content)
    masked_lines = set(_LINE_PATTERN.findall(masked_content))
    lines = list(_LINE_PATTERN.finditer(content))

    def create_fingerprint(start: int, end: int) -> str:
        text = normalize_source(content[start:end].decode(errors="ignore"))
        return text if _is_distinctive_code(code[start:end], len(text)) else ""

    for index, line in enumerate(lines):
        if line[0] in masked_lines:
            continue
        segment_count = max(len(line[0]) // _SEGMENT_BYTES, 1)
        offsets = (
            line.start() + len(line[0]) * number // segment_count
            for number in range(segment_count + 1)
        )
        segments = itertools.starmap(create_fingerprint, itertools.pairwise(offsets))
        if fingerprints := list(filter(None, segments)):
            yield from fingerprints
            continue
        # A short line, or one of text alone, is recognized together with its neighbors.
        context = lines[max(index - 1, 0) : index + 2]
        if fingerprint := create_fingerprint(context[0].start(), context[-1].end()):
            yield fingerprint


def _is_distinctive_code(code: bytes, fingerprint_length: int) -> bool:
    """Return whether `code`, whose literals are blank, is unlike any text, URL or JSON."""
    if not _CODE_PATTERN.search(_JSON_CONSTANT_PATTERN.sub(b"", code)):
        return False
    if _BRACKET_PATTERN.search(code):
        return fingerprint_length >= _MIN_BRACKETED_LENGTH
    return fingerprint_length >= _MIN_UNBRACKETED_LENGTH and bool(_OPERATOR_PATTERN.search(code))
