"""Removal of a trace's controls, and of the template blocks that only it renders."""

import re
from collections.abc import Iterator
from pathlib import PurePosixPath

from tree_sitter import Node

from pd_gym.languages.code import CodeFile, get_node_text, is_enclosing_node
from pd_gym.languages.markup import MarkupFile
from pd_gym.pipeline.craft import call_sites, controls
from pd_gym.pipeline.craft.mask_builder import MaskBuilder


def cut_controls(builder: MaskBuilder) -> None:
    """Remove the target controls. Of several with one name, prefer those linked to removed code."""
    removed_names = filter(
        None,
        (
            get_node_text(code.get_name_node(function))
            for code, function in builder.functions_to_remove
        ),
    )
    removed_name_pattern = re.compile(
        "|".join(rf"\b{re.escape(name)}\b" for name in removed_names).encode() or b"$^"
    )
    for name in sorted(builder.mask_spec.target_controls, key=sorted):
        candidates = list(_find_removable_controls(builder, {name}))
        linked_candidates = [
            (file, node)
            for file, node in candidates
            if removed_name_pattern.search(file.content, node.start_byte, node.end_byte)
            or builder.span_editor.is_range_removed(file.path, node.start_byte, node.end_byte)
        ]
        is_unambiguous = len(candidates) <= 2 and name not in builder.mask_spec.shared_controls
        for file, node in linked_candidates or (candidates if is_unambiguous else []):
            _cut_control(builder, file, node)


def _find_removable_controls(
    builder: MaskBuilder, names: controls.ControlNames
) -> Iterator[tuple[CodeFile | MarkupFile, Node]]:
    """Yield each control in `names`, or its form if no ancestor trace uses any part of it."""
    for path, nodes in builder.control_nodes_by_path.items():
        code = builder.project.code_files[path]
        for node in controls.find_controls_in_code(code, names) if nodes else ():
            form = controls.find_enclosing_form(code, node)
            if node in nodes:
                yield (
                    code,
                    form if form and not _has_ancestor_control(builder, code, form) else node,
                )
    rendered_paths = {path for path, _ in builder.mask_spec.lineage_lines}
    for page in builder.project.markup_files.values():
        for node in (
            controls.find_controls_in_markup(page, names)
            if page.path in rendered_paths or not page.template_tags
            else ()
        ):
            retained_controls = controls.find_controls_in_markup(
                page, builder.mask_spec.ancestor_controls
            )
            if element := controls.find_removable_element(page, node, retained_controls):
                yield page, element


def _has_ancestor_control(builder: MaskBuilder, code: CodeFile, node: Node) -> bool:
    return any(
        is_enclosing_node(node, control)
        for control in controls.find_controls_in_code(code, builder.mask_spec.ancestor_controls)
    )


def _cut_control(builder: MaskBuilder, file: CodeFile | MarkupFile, node: Node) -> None:
    if isinstance(file, MarkupFile):
        builder.span_editor.remove_range(file.path, node.start_byte, node.end_byte)
        builder.markup_removed = True
    elif call_site := call_sites.find_removable_call_site(file, node):
        builder.span_editor.remove_node(file, call_site)
    elif (function := file.find_enclosing_function(node)) and not _has_ancestor_control(
        builder, file, function
    ):
        builder.remove_definition(file, function)  # The component renders only this control.


def cut_template(builder: MaskBuilder, page: MarkupFile) -> None:
    mask_spec, span_editor = builder.mask_spec, builder.span_editor
    if not (target_lines := builder.target_lines_by_path.get(page.path)) or not page.template_tags:
        return
    ancestor_lines = {
        line_number for path, line_number in mask_spec.ancestor_lines if path == page.path
    }
    if not (ancestor_lines or mask_spec.remove_ui):
        return  # A page exclusive to the trace is interface, which the `logic` scope keeps.
    filename = PurePosixPath(page.path).name.encode()
    referencing_paths = (
        path
        for path, text in builder.project.source.items()
        if filename in text and path != page.path
    )
    if not ancestor_lines and not any(
        filename in span_editor.get_edited_content(path) for path in referencing_paths
    ):
        span_editor.replace_range(page.path, 0, len(page.content))
        builder.markup_removed = True
        return
    control_nodes = controls.find_controls_in_markup(page, mask_spec.target_controls)
    for block in page.blocks:
        inner_lines = set(page.get_line_range(block.inner_start, block.inner_end)[1:-1])
        has_control = any(block.start <= node.start_byte < block.end for node in control_nodes)
        if (
            not inner_lines & target_lines
            or inner_lines & ancestor_lines
            or (has_control and not mask_spec.remove_ui)
        ):
            continue
        if block.keyword in ("if", "for"):
            span_editor.remove_range(page.path, block.start, block.end)
        elif block.keyword == "block":
            span_editor.replace_range(page.path, block.inner_start, block.inner_end, "\n")
        else:
            continue
        builder.markup_removed |= has_control or not ancestor_lines
