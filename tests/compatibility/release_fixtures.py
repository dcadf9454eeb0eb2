"""Access to fixtures/, which release 0.1.0 wrote. Never regenerate or edit those files.

| path                  | origin                                                             |
| --------------------- | ------------------------------------------------------------------ |
| apps/, presets/       | user input, plus the output of `pd-gym mine` and `pd-gym craft`    |
| runs/                 | `pd-gym eval` against a mock model server; a 402 stopped one run   |
| curriculum-state.json | `Teacher.observe`                                                  |
| expected.json         | digests, hashes and reports of the files above                     |
| interfaces.json       | signatures, command-line options and the examples of the manual    |
"""

import hashlib
import json
from pathlib import Path

FIXTURE_DIRECTORY = Path(__file__).parent / "fixtures"
EXPECTED = json.loads((FIXTURE_DIRECTORY / "expected.json").read_text())
RELEASED_INTERFACES = json.loads((FIXTURE_DIRECTORY / "interfaces.json").read_text())


def hash_text(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def project_fields(actual: object, expected: object) -> object:
    """Return `actual` without the keys that `expected` lacks, since a release may add fields."""
    if isinstance(actual, dict) and isinstance(expected, dict):
        return {key: project_fields(actual[key], expected[key]) for key in actual.keys() & expected}
    if isinstance(actual, list) and isinstance(expected, list) and len(actual) == len(expected):
        return list(map(project_fields, actual, expected))
    return actual
