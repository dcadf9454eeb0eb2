"""Lookup of a trace's controls in source code, by the text of their accessible names."""

import re
from collections.abc import Iterable

from tree_sitter import Node

from pd_gym.browser.snapshot import CONTROL_ROLES
from pd_gym.languages.code import CodeFile, get_node_text, iterate_ancestors
from pd_gym.languages.markup import MarkupFile, get_tag_name, list_enclosing_elements
from pd_gym.spec.trace import Trace

_NAME_SEPARATOR_PATTERN = re.compile(r"""\$\{\w+\}|\$?[{}<>"'`]|&\w+;""")
_CONTROL_TAGS = ("a", "button", "input", "select", "textarea", "label", "summary")
_ELEMENT_NODE_TYPES = ("jsx_element", "jsx_self_closing_element", "call_expression")

ControlNames = set[frozenset[str]]
"""Control names, each as the set of its fragments that do not depend on inputs."""


def _split_name_fragments(text: str) -> frozenset[str]:
    parts = (
        " ".join(part.split()).strip(" :.…*+").casefold()
        for part in _NAME_SEPARATOR_PATTERN.split(text)
    )
    return frozenset(filter(None, parts))


def collect_control_names(traces: Iterable[Trace]) -> ControlNames:
    locators = [step.on for trace in traces for step in trace.steps if step.on]
    names = (
        locator.name or locator.hint.partition("=")[2]
        for locator in locators
        if locator.role in CONTROL_ROLES
    )
    return set(filter(None, map(_split_name_fragments, names)))


def _has_control_name(text: str, names: ControlNames) -> bool:
    fragments = _split_name_fragments(text)
    return any(name <= fragments for name in names)


def find_controls_in_code(code: CodeFile, names: ControlNames) -> list[Node]:
    """Find the JSX elements and element factory calls that contain one of `names`."""
    elements = []
    for node in code.nodes if code.grammar.family == "javascript" else ():
        if node.type in code.grammar.string_types and _has_control_name(get_node_text(node), names):
            for ancestor in iterate_ancestors(node):
                if ancestor.type in _ELEMENT_NODE_TYPES:
                    elements.append(ancestor)
                if (
                    ancestor.type in _ELEMENT_NODE_TYPES
                    or ancestor.type in code.grammar.block_types
                ):
                    break
    return elements


def find_enclosing_form(code: CodeFile, element: Node) -> Node | None:
    for ancestor in iterate_ancestors(element):
        if ancestor.type in code.grammar.block_types:
            break
        if ancestor.type in _ELEMENT_NODE_TYPES and re.match(
            r"""<form\b|form\(|\w+\(\s*["']form["']""", get_node_text(ancestor), re.I
        ):
            return ancestor
    return None


def find_controls_in_markup(page: MarkupFile, names: ControlNames) -> list[Node]:
    return [
        element
        for element in page.elements
        if get_tag_name(element) in _CONTROL_TAGS
        and _has_control_name(page.content[element.start_byte : element.end_byte].decode(), names)
    ]


def find_removable_element(
    page: MarkupFile, element: Node, retained_controls: Iterable[Node]
) -> Node | None:
    """Find what to remove for `element`: its form, a parent with no other child, or itself."""
    removable, enclosing_elements = element, list_enclosing_elements(element)
    if get_tag_name(element) != "a":
        form = next(
            (ancestor for ancestor in enclosing_elements if get_tag_name(ancestor) == "form"), None
        )
        if form and not any(
            form in list_enclosing_elements(control) for control in retained_controls
        ):
            removable = form
    ancestor = next(iter(list_enclosing_elements(removable)), None)
    if (
        ancestor
        and get_tag_name(ancestor) in ("li", "p", "div")
        and len(ancestor.named_children) == 3
    ):
        removable = ancestor
    return next(
        (
            candidate
            for candidate in (removable, element)
            if page.is_range_balanced(candidate.start_byte, candidate.end_byte)
        ),
        None,
    )
