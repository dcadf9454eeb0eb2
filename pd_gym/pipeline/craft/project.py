"""An app's parsed editable files, with cross-file reference lookup."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from tree_sitter import Node

from pd_gym.languages import GRAMMARS_BY_SUFFIX, JAVASCRIPT_GRAMMAR, MARKUP_SUFFIXES
from pd_gym.languages.code import (
    CodeFile,
    get_node_text,
    is_enclosing_node,
    iterate_ancestors,
)
from pd_gym.languages.markup import MarkupFile
from pd_gym.pipeline.coverage.trace_coverage import TraceCoverage
from pd_gym.runtime.install.installer import InstalledApp

_MAX_MEAN_LINE_BYTES = 400
"""A file with a greater mean line length is treated as minified or generated."""


class ParsedProject:
    def __init__(self, installed_app: InstalledApp) -> None:
        self.source = installed_app.source
        self.is_editable = installed_app.workspace_spec.is_editable
        self.code_files: dict[str, CodeFile] = {}
        self.markup_files: dict[str, MarkupFile] = {}
        for path, content in installed_app.source.items():
            suffix = PurePosixPath(path).suffix
            if not installed_app.workspace_spec.is_editable(path) or len(
                content
            ) > _MAX_MEAN_LINE_BYTES * (content.count(b"\n") + 1):
                continue
            if content.decode(errors="ignore").encode() != content:
                continue  # The agent's tools can only write UTF-8.
            if suffix in GRAMMARS_BY_SUFFIX:
                self.code_files[path] = CodeFile(path, content, GRAMMARS_BY_SUFFIX[suffix])
            elif suffix in MARKUP_SUFFIXES:
                self.markup_files[path] = page = MarkupFile(path, content)
                if page.inline_scripts.strip():
                    self.code_files[path] = CodeFile(
                        path, content, JAVASCRIPT_GRAMMAR, page.inline_scripts
                    )

    def find_references(
        self, defining_file: CodeFile, definition: Node, name: Node
    ) -> Iterator[tuple[CodeFile, Node]]:
        """Yield each occurrence of `name` outside `definition` that may refer to it."""
        identifier, full_definition = (
            get_node_text(name),
            defining_file.get_full_definition(definition),
        )
        container = full_definition.parent.parent if full_definition.parent else None
        is_method = definition.type == "method_definition" or bool(
            container and "class" in container.type
        )
        scope = None if is_method else defining_file.find_enclosing_function(full_definition)
        is_es_module = defining_file.grammar.family == "javascript" and bool(
            defining_file.imports_by_name
        )
        is_cross_file = is_method or not (
            scope or (is_es_module and full_definition.type != "export_statement")
        )
        stem = PurePosixPath(defining_file.path).stem
        for code in self.code_files.values() if is_cross_file else [defining_file]:
            if code.grammar.family != defining_file.grammar.family:
                continue
            for node in code.nodes_by_name.get(identifier, ()):
                if code is defining_file and (
                    is_enclosing_node(full_definition, node)
                    or (scope and not is_enclosing_node(scope, node))
                ):
                    continue
                if _is_non_reference_name(node):
                    continue
                receiver = _get_receiver_name(node)
                if is_method or receiver is not None:
                    if receiver is not None and (
                        is_method or receiver in (stem, *_get_package_names(defining_file))
                    ):
                        yield code, node
                elif (
                    code is defining_file
                    or _is_imported_from(code, identifier, defining_file)
                    or not code.imports_by_name
                ):
                    yield code, node

    def format_coverage_report(self, trace_coverage: TraceCoverage) -> str:
        covered_lines = trace_coverage.get_all_covered_lines()
        entry_lines = [
            (code.path, code.get_entry_line(function))
            for code in self.code_files.values()
            for function in code.functions
        ]
        entry_lines = [entry for entry in entry_lines if entry[1]]
        covered_fraction = sum(entry in covered_lines for entry in entry_lines) / max(
            len(entry_lines), 1
        )
        trace_count = len(trace_coverage.app.traces)
        return f"{trace_count} traces run {covered_fraction:.0%} of {len(entry_lines)} functions"


def _get_package_names(code: CodeFile) -> tuple[str, ...]:
    return PurePosixPath(code.path).parts[-2:-1]


def _is_imported_from(code: CodeFile, identifier: str, defining_file: CodeFile) -> bool:
    """Return whether `code` imports `identifier` from `defining_file` or from its package."""
    item = code.imports_by_name.get(identifier)
    statement = get_node_text(item and code.find_enclosing_import(item)).replace(identifier, "", 1)
    return any(
        name in statement
        for name in (PurePosixPath(defining_file.path).stem, *_get_package_names(defining_file))
    )


def _get_receiver_name(node: Node) -> str | None:
    """Return `b` for the last node of `a.b.name`, or None if `node` is not a member access."""
    parent = node.parent
    if parent and node in map(parent.child_by_field_name, ("attribute", "property")):
        return get_node_text(parent.child_by_field_name("object")).rpartition(".")[2]
    return None


def _is_non_reference_name(node: Node) -> bool:
    """Return whether `node` is a key, a keyword argument, a module path or another definition."""
    parent = node.parent
    if parent is None:
        return False
    if any(
        ancestor == (ancestor.parent and ancestor.parent.child_by_field_name("module_name"))
        for ancestor in iterate_ancestors(node)
    ):
        return True
    has_name_field = parent.type in (
        "keyword_argument",
        "function_definition",
        "function_declaration",
    )
    return (
        node == parent.child_by_field_name("key")
        or (has_name_field and node == parent.child_by_field_name("name"))
        or (node.type == "property_identifier" and parent.type != "member_expression")
    )
