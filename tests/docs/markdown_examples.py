"""A parser for the manual's code blocks.

A comment on the line above a block excludes it from test_examples.py: `<!-- run by PATH -->`
names the test that reads it from the page, and `<!-- not run: REASON -->` says why no test can.
"""

import re
import shlex
from pathlib import Path
from typing import NamedTuple

REPOSITORY_ROOT = Path(__file__).parents[2]
PAGE_PATHS = {
    path.name: path
    for path in sorted([*REPOSITORY_ROOT.glob("*.md"), *REPOSITORY_ROOT.glob("docs/*.md")])
}

_CODE_BLOCK_PATTERN = re.compile(r"^(?:<!-- ([^\n]*) -->\n)?```(\w*)\n(.*?)^```", re.M | re.S)


class CodeExample(NamedTuple):
    directive: str
    language: str
    code: str


def read_examples(page: str) -> list[CodeExample]:
    return [
        CodeExample(*match) for match in _CODE_BLOCK_PATTERN.findall(PAGE_PATHS[page].read_text())
    ]


def read_code_blocks(page: str, language: str) -> list[str]:
    return [example.code for example in read_examples(page) if example.language == language]


def read_documented_commands(page: str, name: str) -> list[list[str]]:
    """Return the arguments of each `pd-gym NAME` that starts a line of the page's shell blocks."""
    lines = "".join(read_code_blocks(page, "sh")).replace("\\\n", "").splitlines()
    commands = [shlex.split(line, comments=True) for line in lines if line.startswith("pd-gym ")]
    return [arguments[1:] for arguments in commands if arguments[1] == name]
