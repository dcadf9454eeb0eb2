"""Generates the crawler's input: three variants for a field, from its type and its label."""

import re
from collections.abc import Mapping

from pd_gym.browser.snapshot import SnapshotNode
from pd_gym.spec.trace import VARIANT_COUNT, InputVariants

_WORD_PREFIXES = [
    "amber",
    "cobalt",
    "dusk",
    "ember",
    "fern",
    "granite",
    "hazel",
    "indigo",
    "juniper",
    "kelp",
    "lunar",
    "moss",
    "nectar",
]
_WORD_SUFFIXES = "field brook ridge haven wick gate marsh crest vale ford glen".split()  # noqa: SIM905
_NUMERIC_LABEL_PATTERN = re.compile(
    r"amount|price|quantity|how much|number|count\b|priority|\bage\b|total"
)


def _generate_word(index: int) -> str:
    """Return a word. The list lengths are coprime, so words repeat only after 143 indices."""
    return (
        _WORD_PREFIXES[index * 5 % len(_WORD_PREFIXES)]
        + _WORD_SUFFIXES[index * 3 % len(_WORD_SUFFIXES)]
    )


def _generate_value(kind: str, index: int) -> str:
    word, number = _generate_word(index), 11 + index * 37 % 83
    return {
        "email": f"{word}@example.org",
        "url": f"https://example.org/{word}",
        "password": f"{word.title()}-{number}-pass",
        "number": str(number),
        "range": str(number),
        "tel": f"555 01{number}",
        "date": f"2036-{4 + index % 8:02}-{10 + index * 7 % 18}",
        "month": f"2036-{4 + index % 8:02}",
        "week": f"2036-W{20 + index % 30}",
        "time": f"{10 + index % 12}:15",
        "datetime-local": f"2036-{4 + index % 8:02}-{10 + index * 7 % 18}T10:15",
        "color": f"#{number}a0{number}",
        "long": f"Remember the {word} plan",
    }.get(kind, word)


def infer_input_kind(field: SnapshotNode, label: str, is_multiline: bool) -> str:
    if field.role in ("spinbutton", "slider"):
        return "number"
    for state in field.states:
        if state.startswith("type="):
            return state.removeprefix("type=")
    for kind, pattern in (("email", "e-?mail"), ("url", r"\burl\b|website"), ("date", r"\bdate\b")):
        if re.search(pattern, label):
            return kind
    return "number" if _NUMERIC_LABEL_PATTERN.search(label) else "long" if is_multiline else "word"


def generate_input_variants(kind: str, input_index: int) -> InputVariants:
    """Return values of `kind` that differ for each `input_index` within a lineage."""
    first, second, third = (
        _generate_value(kind, input_index * VARIANT_COUNT + variant)
        for variant in range(VARIANT_COUNT)
    )
    return first, second, third


def find_configured_value(
    values: Mapping[str, str | InputVariants], label: str
) -> str | InputVariants | None:
    """Return the value whose key is the longest substring of `label`, if any."""
    keys = [key for key in values if key.casefold() in label]
    return values[max(keys, key=len)] if keys else None
