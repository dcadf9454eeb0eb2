"""A lexer for template code: Jinja and Django tags, and Jinja line statements."""

import re

_STRING_REGEX = rb""""(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'"""
_MAX_BRACKET_DEPTH = 8


def _build_bracket_regex(depth: int) -> bytes:
    nested_regex = b"|" + _build_bracket_regex(depth - 1) if depth else b""
    return rb"""[(\[{](?:[^()\[\]{}"']|%s%s)*+[)\]}]""" % (_STRING_REGEX, nested_regex)


_BRACKETS_REGEX = _build_bracket_regex(_MAX_BRACKET_DEPTH)
_STATEMENT_OR_COMMENT_REGEX = rb"(?P<statement>\{%.*?%\})|(?P<comment>\{#.*?#\})"
_DEFAULT_SYNTAX_PATTERN = re.compile(
    rb"(?P<value>\{\{.*?\}\})|" + _STATEMENT_OR_COMMENT_REGEX, re.DOTALL
)
_LINE_STATEMENT_SYNTAX_PATTERN = re.compile(
    rb"(?P<value>\$(?=\{)%s)|%s|(?P<remark>##[^\r\n]*)"
    % (_BRACKETS_REGEX, _STATEMENT_OR_COMMENT_REGEX)
    + rb"""|(?P<line>^[ \t]*#(?!#)(?:[^\r\n()\[\]{}"']|%s|%s)*+)"""
    % (_STRING_REGEX, _BRACKETS_REGEX),
    re.DOTALL | re.MULTILINE,
)
"""A line statement continues across lines while a bracket is open."""
_END_LINE_STATEMENT_PATTERN = re.compile(
    rb"^[ \t]*#[ \t]*end(?:if|for|block|with|macro|set)\b", re.MULTILINE
)
_KEYWORD_PATTERN = re.compile(rb"(?:\{%[-+]?|[ \t]*#)\s*(\w+)")


def has_line_statements(content: bytes) -> bool:
    """Return whether `content` uses `# if` for statements and `${...}` for expressions."""
    return bool(_END_LINE_STATEMENT_PATTERN.search(content))


def find_template_tags(content: bytes) -> list[re.Match[bytes]]:
    """Find all expression, statement and comment tags, in source order."""
    return list(
        (
            _LINE_STATEMENT_SYNTAX_PATTERN
            if has_line_statements(content)
            else _DEFAULT_SYNTAX_PATTERN
        ).finditer(content)
    )


def is_expression_tag(tag: re.Match[bytes]) -> bool:
    return tag.lastgroup == "value"


def is_comment_tag(tag: re.Match[bytes]) -> bool:
    return tag.lastgroup in ("comment", "remark")


def get_tag_keyword(tag: re.Match[bytes]) -> bytes:
    """Return the first word of a statement tag, or empty bytes for any other tag."""
    match = _KEYWORD_PATTERN.match(tag[0])
    return match[1] if match else b""
