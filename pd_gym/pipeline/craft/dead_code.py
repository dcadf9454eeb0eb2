"""Removal of code that the cuts leave unused, which would reveal where the mask is."""

import re
from pathlib import PurePosixPath

from pd_gym.languages.code import CodeFile, get_children
from pd_gym.pipeline.craft import call_sites
from pd_gym.pipeline.craft.mask_builder import MaskBuilder

_NON_EXECUTABLE_NODE_TYPES = (
    "import_statement",
    "interface_declaration",
    "type_alias_declaration",
    "comment",
)


def remove_dead_code(builder: MaskBuilder) -> None:
    while _remove_unused_definitions(builder) | _remove_unused_imports(builder):
        pass
    for code in _list_edited_files(builder):
        if code.path not in builder.project.markup_files:
            _remove_empty_module(builder, code)


def _list_edited_files(builder: MaskBuilder) -> list[CodeFile]:
    return [
        builder.project.code_files[path]
        for path in builder.span_editor.edited_paths
        if path in builder.project.code_files
    ]


def _remove_unused_definitions(builder: MaskBuilder) -> bool:
    is_removed, changed = builder.span_editor.is_node_removed, False
    affected_names = {
        identifier
        for code in _list_edited_files(builder)
        for identifier, nodes in code.nodes_by_name.items()
        if any(is_removed(code, node) for node in nodes)
    }
    for code in builder.project.code_files.values():
        for identifier, name_node, definition, entry_line in code.definitions:
            if identifier not in affected_names or is_removed(code, definition):
                continue
            if (code.path, entry_line) in builder.mask_spec.other_trace_lines:
                continue
            references = list(builder.project.find_references(code, definition, name_node))
            live_references = [reference for reference in references if not is_removed(*reference)]
            if len(live_references) == len(references) or builder.is_referenced_in_templates(
                identifier
            ):
                continue
            full_definition = (
                definition.parent
                if definition.type == "assignment"
                else code.get_full_definition(definition)
            )
            import_sites = [
                (
                    file,
                    file.find_enclosing_import(reference_node)
                    and call_sites.find_removable_call_site(file, reference_node),
                )
                for file, reference_node in live_references
            ]
            removals = [
                (file, node) for file, node in [*import_sites, (code, full_definition)] if node
            ]
            if len(removals) > len(live_references):
                for removal in removals:
                    builder.span_editor.remove_node(*removal)
                changed = True
    return changed


def _remove_unused_imports(builder: MaskBuilder) -> bool:
    is_removed, changed = builder.span_editor.is_node_removed, False
    for code in _list_edited_files(builder):
        for identifier, item in (
            () if code.path.endswith("__init__.py") else code.imports_by_name.items()
        ):
            nodes = [
                node
                for node in code.nodes_by_name[identifier]
                if not code.find_enclosing_import(node)
            ]
            is_unused = (
                nodes
                and all(is_removed(code, node) for node in nodes)
                and not is_removed(code, item)
            )
            if is_unused and (call_site := call_sites.find_removable_call_site(code, item)):
                builder.span_editor.remove_node(code, call_site)
                changed = True
    return changed


def _remove_empty_module(builder: MaskBuilder, code: CodeFile) -> None:
    """Delete a module with no executable code left, unless it may still be imported."""
    edited_code = CodeFile(
        code.path, builder.span_editor.get_edited_content(code.path), code.grammar
    )
    if any(node.type not in _NON_EXECUTABLE_NODE_TYPES for node in get_children(edited_code.root)):
        return
    stem = re.escape(PurePosixPath(code.path).stem.encode())
    import_pattern = re.compile(rb"/%s(\.\w+)?[\"']" % stem)
    other_paths = (
        path
        for path in (*builder.project.code_files, *builder.project.markup_files)
        if path != code.path
    )
    is_python = code.grammar.family == "python"
    is_imported = is_python or any(
        import_pattern.search(builder.span_editor.get_edited_content(path)) for path in other_paths
    )
    if not is_imported or not edited_code.content:
        builder.span_editor.replace_range(code.path, 0, len(code.content), "\n" * is_imported)
