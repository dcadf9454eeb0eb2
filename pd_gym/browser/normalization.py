"""Normalizes text for comparison: splits it into tokens, and masks times of day."""

import functools
import re

TIME_PLACEHOLDER = "‹time›"

_TIME_PATTERN = re.compile(
    r"(?<![\d:])\d{1,2}(?::\d\d){1,2}(?:[.,]\d+)?(?:\s?[ap]\.?m\b\.?)?"
    r"|\b\d{1,2}\s?[ap]\.m\."
    r"|\b(?:in\s)?(?:\d+|an?|a\sfew|less\sthan\sa)\s(?:second|minute|sec|min)s?\b(?:\sago)?"
    r"|\b(?:just\s|right\s)now\b|^now$",
    re.IGNORECASE,
)
_TOKEN_PATTERN = re.compile(rf"{TIME_PLACEHOLDER}|\d+(?:[.,/-]\d+)+|\w+|[^\w\s]")


@functools.lru_cache(maxsize=1 << 13)
def normalize_text(text: str) -> str:
    """Return the words, numbers and punctuation of `text`, separated by single spaces."""
    return " ".join(_TOKEN_PATTERN.findall(_TIME_PATTERN.sub(f" {TIME_PLACEHOLDER} ", text)))
