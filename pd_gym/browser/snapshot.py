"""The accessibility snapshot of a page. Agents, locators and signals all read only this."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

FIELD_ROLES = frozenset({"textbox", "searchbox", "combobox", "spinbutton", "slider", "listbox"})
BUTTON_ROLES = frozenset(
    {"button", "checkbox", "radio", "switch", "tab", "option", "treeitem"}
    | {"menuitem", "menuitemcheckbox", "menuitemradio"}
)
CONTROL_ROLES = FIELD_ROLES | BUTTON_ROLES | {"link"}
TEXT_ROLES = frozenset(
    {"text", "link", "heading", "listitem", "status", "alert"}
    | {"cell", "gridcell", "columnheader", "rowheader"}
)
"""Roles whose name is text on the page, unless they contain other nodes."""
_MAX_RENDERED_OPTIONS = 20


class SnapshotNode(NamedTuple):
    depth: int
    role: str
    name: str
    ref: int
    """Stable for its element, and never reused. 0 for a node that actions cannot target."""
    states: list[str]
    value: str
    hint: str

    @property
    def is_select_option(self) -> bool:
        """Whether it is an option of a <select>, which the `select` action takes by name."""
        return self.role == "option" and not self.ref


class Download(NamedTuple):
    name: str
    text: str


@dataclass
class PageSnapshot:
    url: str = ""
    title: str = ""
    nodes: list[SnapshotNode] = field(default_factory=list)
    dialogs: list[str] = field(default_factory=list)
    """Messages of alert(), confirm() and prompt() since the last action."""
    downloads: list[Download] = field(default_factory=list)

    def render_lines(self) -> Iterator[str]:
        yield f"url: {self.url}"
        yield f"title: {self.title}"
        for message in self.dialogs:
            yield f"dialog: {_quote_string(message)}"
        for download in self.downloads:
            yield f"download {_quote_string(download.name)}: {_quote_string(download.text)}"
        option_count = 0
        for node in self.nodes:
            option_count = option_count + 1 if node.is_select_option else 0
            if option_count <= _MAX_RENDERED_OPTIONS:
                yield _format_node(node)
            elif option_count == _MAX_RENDERED_OPTIONS + 1:
                yield "  " * node.depth + "- (more options; `select` with no text lists them)"


def is_leaf(nodes: Sequence[SnapshotNode], index: int) -> bool:
    return index + 1 == len(nodes) or nodes[index + 1].depth <= nodes[index].depth


_quote_string = json.JSONEncoder(ensure_ascii=False).encode


def _format_node(node: SnapshotNode) -> str:
    line = f"{'  ' * node.depth}- {node.role}"
    if node.name:
        line += f" {_quote_string(node.name)}"
    for attribute in (*node.states, node.hint):
        if attribute:
            line += f" [{attribute}]"
    if node.ref:
        line += f" [ref=e{node.ref}]"
    return f"{line}: {_quote_string(node.value)}" if node.value else line
