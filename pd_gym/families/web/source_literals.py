"""Separation of a source file's code from its literal text, which a running app may display."""

import functools
import pkgutil
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from tree_sitter import Language, Parser, Query, QueryCursor

TEMPLATE_TAG_PATTERN = re.compile(
    rb"\{\{.*?\}\}|\{%.*?%\}|\$\{.*?\}|^[ \t]*# *(?:if|elif|for|set|with|call|macro) [^\n]*",
    re.DOTALL | re.MULTILINE,
)
"""An expression or a statement of Django, Jinja or a JavaScript template string."""

_JAVASCRIPT_GRAMMAR = ("tree_sitter_javascript:language", "(string_fragment) (jsx_text)")
_GRAMMARS_BY_SUFFIX = {
    ".py": ("tree_sitter_python:language", "(string_content)"),
    ".ts": ("tree_sitter_typescript:language_typescript", "(string_fragment)"),
    ".tsx": ("tree_sitter_typescript:language_tsx", "(string_fragment) (jsx_text)"),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), _JAVASCRIPT_GRAMMAR),
}
"""The tree-sitter language, and the types of its nodes that hold literal text."""
_MARKUP_SUFFIXES = (".html", ".htm", ".jinja", ".jinja2", ".j2")

_QUOTED_TEXT_PATTERN = re.compile(rb"""(["'])(.*?)\1""", re.DOTALL)
_HTML_TAG_PATTERN = re.compile(rb"""</?[A-Za-z](?:"[^"]*"|'[^']*'|[^<>"'])*+>|<!--""")
_SCRIPT_PATTERN = re.compile(rb"<script\b[^>]*>(.*?)</script", re.DOTALL | re.IGNORECASE)
_TEXTAREA_PATTERN = re.compile(rb"<textarea\b[^>]*>(.*?)</textarea", re.DOTALL | re.IGNORECASE)
_VERBATIM_PATTERN = re.compile(
    rb"\{%-? *(?:verbatim|raw) *-?%\}(.*?)\{%-? *end(?:verbatim|raw)", re.DOTALL
)


def is_program_file(path: str) -> bool:
    """Return whether `path` is executed, as opposed to rendered or served."""
    return PurePosixPath(path).suffix in _GRAMMARS_BY_SUFFIX


def blank_literals(path: str, content: bytes) -> bytes:
    """Replace the bytes of strings, comments and document text with spaces, keeping offsets.

    Delimiters stay. In a file of an unknown type, only template tags count as code.
    """
    suffix = PurePosixPath(path).suffix
    if is_program_file(path):
        return _blank_program_literals(content, *_GRAMMARS_BY_SUFFIX[suffix])
    code = bytearray(b" " * len(content))
    if suffix in _MARKUP_SUFFIXES:
        # Template tags would be syntax errors in HTML and JavaScript.
        markup = TEMPLATE_TAG_PATTERN.sub(lambda match: b"_" * len(match[0]), content)
        _copy_matches(_HTML_TAG_PATTERN, markup, code)
        for match in _SCRIPT_PATTERN.finditer(markup):
            code[slice(*match.span(1))] = _blank_program_literals(match[1], *_JAVASCRIPT_GRAMMAR)
        _blank_ranges(code, (match.span(1) for match in _TEXTAREA_PATTERN.finditer(markup)))
    _copy_matches(TEMPLATE_TAG_PATTERN, content, code)
    _blank_ranges(code, (match.span(1) for match in _VERBATIM_PATTERN.finditer(content)))
    return bytes(code)


def _blank_program_literals(content: bytes, language_name: str, literal_types: str) -> bytes:
    language, query = _load_grammar(language_name, literal_types)
    captures = QueryCursor(query).captures(Parser(language).parse(content).root_node)
    code = bytearray(content)
    _blank_ranges(code, (node.byte_range for node in captures.get("literal", ())))
    _blank_ranges(code, ((n.start_byte + 1, n.end_byte) for n in captures.get("comment", ())))
    return bytes(code)


@functools.cache
def _load_grammar(language_name: str, literal_types: str) -> tuple[Language, Query]:
    language = Language(pkgutil.resolve_name(language_name)())
    return language, Query(language, f"[{literal_types}] @literal (comment) @comment")


def _copy_matches(pattern: re.Pattern[bytes], content: bytes, code: bytearray) -> None:
    """Copy each match of `pattern` from `content` to `code`, except for its quoted text."""
    for match in pattern.finditer(content):
        code[slice(*match.span())] = match[0]
        strings = _QUOTED_TEXT_PATTERN.finditer(content, *match.span())
        _blank_ranges(code, (string.span(2) for string in strings))


def _blank_ranges(code: bytearray, ranges: Iterable[tuple[int, int]]) -> None:
    for start, end in ranges:
        code[start:end] = b" " * (end - start)
