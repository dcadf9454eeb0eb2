"""Conversion of the lines that only one trace runs into cuts of functions and branches."""

from tree_sitter import Node

from pd_gym.languages.code import CodeFile, get_children, get_line_number
from pd_gym.pipeline.craft import dead_code, interface
from pd_gym.pipeline.craft.mask_builder import MaskBuilder, MaskSpec
from pd_gym.pipeline.craft.project import ParsedProject


def plan_mask(project: ParsedProject, mask_spec: MaskSpec) -> MaskBuilder:
    builder = MaskBuilder(project, mask_spec)
    for path in sorted(builder.target_lines_by_path.keys() & project.code_files.keys()):
        _visit_node(builder, project.code_files[path], project.code_files[path].root)
    for code, function in builder.functions_to_remove:
        if body := function.child_by_field_name("body"):
            builder.span_editor.clear_body(code, body)
    if mask_spec.remove_ui:
        interface.cut_controls(builder)
    for page in project.markup_files.values():
        interface.cut_template(builder, page)
    if mask_spec.remove_definitions:
        for code, function in builder.functions_to_remove:
            builder.remove_definition(code, function)
    dead_code.remove_dead_code(builder)
    return builder


def _visit_node(builder: MaskBuilder, code: CodeFile, node: Node) -> None:
    if not any(
        get_line_number(node) <= line <= node.end_point[0] + 1
        for line in builder.target_lines_by_path[code.path]
    ):
        return
    if (
        node.type in code.grammar.function_types
        and (code.path, code.get_entry_line(node)) in builder.mask_spec.target_lines
    ):
        if builder.can_remove_node(code, node):
            builder.functions_to_remove.append((code, node))
            return
        for nested_function in code.functions:  # It renders controls, so remove only its handlers.
            if code.find_enclosing_function(nested_function) == node:
                _visit_node(builder, code, nested_function)
    elif _is_target_branch(builder, code, node):
        builder.span_editor.remove_node(code, node)
    else:
        for child in get_children(node):
            _visit_node(builder, code, child)


def _is_target_branch(builder: MaskBuilder, code: CodeFile, node: Node) -> bool:
    is_target = any(
        (code.path, line) in builder.mask_spec.target_lines for line in _get_entry_lines(code, node)
    )
    return builder.mask_spec.remove_branches and is_target and builder.can_remove_node(code, node)


def _get_entry_lines(code: CodeFile, node: Node) -> list[int]:
    """Return the lines whose coverage shows that a clause or statement was reached or taken."""
    parent = node.parent
    is_statement = parent is not None and parent.type in code.grammar.block_types
    if not (
        is_statement or node.type in code.grammar.branch_types
    ) or not code.find_enclosing_function(node):
        return []
    if node.type in code.grammar.branch_types:
        return [code.get_entry_line(node)]
    if node not in code.list_statements(parent):
        return []
    body = None
    if node.type == "if_statement" and not node.child_by_field_name("alternative"):
        body = node.child_by_field_name("consequence")
    elif node.type in ("for_statement", "for_in_statement"):
        body = node.child_by_field_name("body")
    return [get_line_number(entry_node) for entry_node in (node, *code.list_statements(body)[:1])]
