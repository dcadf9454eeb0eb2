"""A snapshot reduced to the phrases that signals assert on.

Text is one token sequence, so element boundaries and line breaks do not matter.
A control, a value or a state is a single token in that sequence, which no page text can imitate.
"""

import functools
import re
from collections.abc import Iterable, Iterator
from typing import Literal, NamedTuple

from pd_gym.browser.normalization import TIME_PLACEHOLDER, normalize_text
from pd_gym.browser.snapshot import BUTTON_ROLES, FIELD_ROLES, TEXT_ROLES, PageSnapshot, is_leaf

TOKEN_SEPARATOR = "\u00a0"

_NOTICE_ROLES = ("status", "alert")
_WIDGET_ROLES = BUTTON_ROLES | FIELD_ROLES | {"img", "progressbar", "meter"}
_TRACKED_STATES = ("checked", "pressed", "selected", "expanded", "current", "disabled", "struck")
_MEANINGFUL_CHARACTER_PATTERN = re.compile(r"[\w\u2600-\u27bf\U0001f000-\U0001faff]")
_ID_SEGMENT_PATTERN = re.compile(r"[^/#]*\d[^/#]*")


class PagePhrase(NamedTuple):
    kind: Literal["text", "heading", "control", "value", "state"]
    phrase: str
    ref: int


class PhraseSequence:
    def __init__(self, phrases: Iterable[str]) -> None:
        self.text = _pad_words(" ".join(phrases))

    def count_phrase(self, phrase: str) -> int:
        return self.text.count(_pad_words(phrase))

    def find_out_of_order_phrase(self, phrases: Iterable[str]) -> str | None:
        """Return the first of `phrases` that does not occur after its predecessors."""
        offset = 0
        for phrase in phrases:
            offset = self.text.find(padded_phrase := _pad_words(phrase), offset)
            if offset < 0:
                return phrase
            offset += len(padded_phrase)
        return None


def _pad_words(phrase: str) -> str:
    return f" {phrase.replace(' ', '  ')} "


def _build_token(*parts: str) -> str:
    return f"[{' '.join(filter(None, parts))}]".replace(" ", TOKEN_SEPARATOR)


def is_meaningful(phrase: str) -> bool:
    return bool(_MEANINGFUL_CHARACTER_PATTERN.search(phrase.replace(TIME_PLACEHOLDER, "")))


class PageState:
    def __init__(self, snapshot: PageSnapshot) -> None:
        self.page_phrases: list[PagePhrase] = []
        self.notices = [normalize_text(message) for message in snapshot.dialogs]
        """Toasts, alerts and dialogs. Their duration is never graded."""
        self.downloads = [
            normalize_text(line)
            for file in snapshot.downloads
            for line in (file.name, *file.text.splitlines())
        ]
        path, _, fragment = snapshot.url.partition("#")
        route = path.partition("?")[0].rstrip("/") + "/"
        if fragment.startswith(("/", "!")):
            route += "#" + fragment.partition("?")[0]
        self.route = _ID_SEGMENT_PATTERN.sub("*", route)
        """The URL path, without its query and with `*` for each id."""
        notice_depth = None
        for index, node in enumerate(snapshot.nodes):
            if notice_depth is not None and node.depth <= notice_depth:
                notice_depth = None
            if notice_depth is None and node.role in _NOTICE_ROLES:
                notice_depth = node.depth
            if notice_depth is None:
                self.page_phrases += _extract_phrases(snapshot, index)
            else:
                self.notices += [
                    item.phrase
                    for item in _extract_phrases(snapshot, index)
                    if item.kind != "control"
                ]

    @functools.cached_property
    def phrase_sequence(self) -> PhraseSequence:
        return PhraseSequence(self.phrases)

    @property
    def phrases(self) -> list[str]:
        return [line.phrase for line in self.page_phrases]


def _extract_phrases(snapshot: PageSnapshot, index: int) -> Iterator[PagePhrase]:
    node = snapshot.nodes[index]
    name = normalize_text(node.name)
    if node.role in _WIDGET_ROLES:
        yield PagePhrase("control", _build_token(node.role, name), node.ref)
    elif (
        node.role in TEXT_ROLES and name and (node.role == "link" or is_leaf(snapshot.nodes, index))
    ):
        yield PagePhrase("heading" if node.role == "heading" else "text", name, node.ref)
    if node.value.strip():
        yield PagePhrase("value", _build_token(name, "=", normalize_text(node.value)), node.ref)
    for state in node.states:
        if state in _TRACKED_STATES:
            yield PagePhrase("state", _build_token(name, "is", state), node.ref)
