"""Syntax validation, with the language's reference parser where one is available."""

import ast
import re
from collections import Counter
from pathlib import PurePosixPath

import jinja2

from pd_gym.languages import GRAMMARS_BY_SUFFIX, JAVASCRIPT_GRAMMAR, MARKUP_SUFFIXES
from pd_gym.languages.code import CodeFile
from pd_gym.languages.markup import MarkupFile
from pd_gym.languages.tags import has_line_statements

_PAIRED_TEMPLATE_TAGS = ("if", "for", "block", "with", "macro")
_LINE_STATEMENT_SYNTAX = {
    "line_statement_prefix": "#",
    "line_comment_prefix": "##",
    "variable_start_string": "${",
    "variable_end_string": "}",
}


def has_valid_syntax(path: str, content: bytes) -> bool:
    suffix = PurePosixPath(path).suffix
    try:
        if suffix == ".py":
            return bool(ast.parse(content))
        if suffix in MARKUP_SUFFIXES:
            if not re.search(rb"\{% (load|url|csrf_token|empty)\b|\|\w+:", content):  # Not Django.
                extensions = ["jinja2.ext.i18n", "jinja2.ext.do", "jinja2.ext.loopcontrols"]
                syntax = _LINE_STATEMENT_SYNTAX if has_line_statements(content) else {}
                jinja2.Environment(extensions=extensions, **syntax).parse(content.decode())
            tag_counts = Counter(re.findall(r"\{%[-+]?\s*(\w+)", content.decode()))
            scripts = CodeFile(
                path, content, JAVASCRIPT_GRAMMAR, MarkupFile(path, content).inline_scripts
            )
            return (
                all(tag_counts[tag] == tag_counts[f"end{tag}"] for tag in _PAIRED_TEMPLATE_TAGS)
                and not scripts.root.has_error
            )
    except (SyntaxError, jinja2.TemplateSyntaxError):
        return False
    return (
        suffix not in GRAMMARS_BY_SUFFIX
        or not CodeFile(path, content, GRAMMARS_BY_SUFFIX[suffix]).root.has_error
    )
