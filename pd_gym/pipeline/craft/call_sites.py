"""Call sites: references to a definition that can be removed without breaking other code."""

from tree_sitter import Node

from pd_gym.languages.code import (
    CodeFile,
    get_children,
    get_node_text,
    iterate_ancestors,
)

_MAX_CALL_SITE_LINE_COUNT = 8
"""The number of lines by which a call site may exceed its reference."""
_NON_REMOVABLE_NODE_TYPES = ("return_statement", "variable_declarator", "assignment", "decorator")


def _is_removable_item(code: CodeFile, node: Node) -> bool:
    parent = node.parent
    assert parent
    if node.type == "expression_statement":
        return parent.type in code.grammar.block_types
    if parent.type in code.grammar.list_types or node.type == "jsx_attribute":
        return True
    if parent.type in code.grammar.import_types:
        return node in parent.children_by_field_name("name")
    if parent.type == "jsx_element":
        return node.type in ("jsx_element", "jsx_self_closing_element", "jsx_expression")
    # A child argument of an element factory, as in h("ul", {}, child).
    return (
        parent.type == "arguments"
        and node != get_children(parent)[0]
        and _is_child_element_argument(parent, node)
    )


def _is_child_element_argument(arguments: Node, node: Node) -> bool:
    first_argument = get_children(arguments)[0]
    creates_child = node.type in ("call_expression", "binary_expression", "ternary_expression")
    is_route = (
        get_node_text(first_argument)
        .lstrip("\"'`")
        .startswith(("/", "GET", "POST", "PUT", "DELETE"))
    )
    return (creates_child or node.type == "spread_element") and not is_route


def find_removable_call_site(code: CodeFile, reference: Node) -> Node | None:
    """Find the import item, attribute, entry or statement that exists only for `reference`."""
    max_line_span = reference.end_point[0] - reference.start_point[0] + _MAX_CALL_SITE_LINE_COUNT
    for node in (reference, *iterate_ancestors(reference)):
        if (
            node.parent is None
            or node.type in _NON_REMOVABLE_NODE_TYPES
            or node.type in code.grammar.block_types
        ):
            break
        if node.end_point[0] - node.start_point[0] > max_line_span:
            break
        if _is_removable_item(code, node):
            return node
        if node.type in code.grammar.import_types:
            return node if len(code.imports_by_name) and "," not in get_node_text(node) else None
    return None
