"""The specification of a mask, and the builder that accumulates its cuts."""

import re
from collections.abc import Set
from dataclasses import dataclass

from tree_sitter import Node

from pd_gym.languages.code import CodeFile, get_node_text, is_enclosing_node
from pd_gym.pipeline.craft import call_sites, controls
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.pipeline.craft.span_editor import SpanEditor
from pd_gym.spec.coverage import SourceLine


@dataclass(frozen=True)
class MaskSpec:
    target_lines: Set[SourceLine]
    """Lines to remove."""
    ancestor_lines: Set[SourceLine]
    """Lines that the ancestors run."""
    lineage_lines: Set[SourceLine]
    """Lines that the trace or its ancestors run."""
    other_trace_lines: Set[SourceLine]
    """Lines that only other traces run."""
    target_controls: controls.ControlNames
    """Controls that the trace uses and its ancestors do not."""
    ancestor_controls: controls.ControlNames
    """Controls that the ancestors use."""
    shared_controls: controls.ControlNames
    """Controls that other traces use: removed only if they are linked to removed code."""
    remove_ui: bool = False
    remove_definitions: bool = True
    """Whether complete definitions may be removed. If not, only their bodies are cleared."""
    remove_branches: bool = True
    """Whether branches may be removed from functions that other traces run too."""


class MaskBuilder:
    def __init__(self, project: ParsedProject, mask_spec: MaskSpec) -> None:
        self.project = project
        self.mask_spec = mask_spec
        self.target_lines_by_path: dict[str, set[int]] = {}
        """The line numbers of `mask_spec.target_lines`, by file."""
        for path, line in mask_spec.target_lines:
            self.target_lines_by_path.setdefault(path, set()).add(line)
        self.span_editor = SpanEditor(project.source)
        self.functions_to_remove: list[tuple[CodeFile, Node]] = []
        """The functions that only the target trace runs."""
        self.control_nodes_by_path = {
            code.path: [
                node
                for node in controls.find_controls_in_code(code, mask_spec.target_controls)
                if self.is_node_covered(code, node)
            ]
            for code in project.code_files.values()
        }
        self.markup_removed = False

    @property
    def removes_interface(self) -> bool:
        control_nodes = (
            (self.project.code_files[path], node)
            for path, nodes in self.control_nodes_by_path.items()
            for node in nodes
        )
        return self.markup_removed or any(
            self.span_editor.is_node_removed(*located_node) for located_node in control_nodes
        )

    def is_node_covered(self, code: CodeFile, node: Node) -> bool:
        function = code.find_enclosing_function(node)
        while function and not code.get_entry_line(function):
            function = code.find_enclosing_function(function)
        return (
            function is None
            or (code.path, code.get_entry_line(function)) in self.mask_spec.lineage_lines
        )

    def can_remove_node(self, code: CodeFile, node: Node) -> bool:
        """Return False if `node` contains a target control and `remove_ui` is off."""
        return self.mask_spec.remove_ui or not any(
            is_enclosing_node(node, control) for control in self.control_nodes_by_path[code.path]
        )

    def is_referenced_in_templates(self, name: str) -> bool:
        """Return whether the unmasked part of any template references `name`."""
        return any(
            not self.span_editor.is_range_removed(page.path, *byte_range)
            for page in self.project.markup_files.values()
            for byte_range in page.find_references(name)
        )

    def remove_definition(self, code: CodeFile, function: Node) -> None:
        """Remove a definition and its call sites, unless a reference cannot be removed."""
        name, full_definition = code.get_name_node(function), code.get_full_definition(function)
        if self.span_editor.is_node_removed(code, full_definition):
            return
        if name is None:
            sites = [(code, call_sites.find_removable_call_site(code, function))]
        elif self.is_referenced_in_templates(get_node_text(name)) or get_node_text(
            full_definition
        ).startswith("export default"):
            return
        else:
            references = (
                reference
                for reference in self.project.find_references(code, function, name)
                if not self.span_editor.is_node_removed(*reference)
            )
            sites = [
                (
                    file,
                    call_sites.find_removable_call_site(file, reference_node)
                    if self.is_node_covered(file, reference_node)
                    else None,
                )
                for file, reference_node in references
            ]
            sites.append((code, full_definition))
        removable_sites = [
            (file, node) for file, node in sites if node and self.can_remove_node(file, node)
        ]
        route_names = {
            route_name
            for file, node in removable_sites
            if node != full_definition
            for route_name in _find_route_names(file, node)
        }
        if len(removable_sites) == len(sites) and not any(
            map(self.is_referenced_in_templates, route_names)
        ):
            for located_node in removable_sites:
                self.span_editor.remove_node(*located_node)


def _find_route_names(code: CodeFile, node: Node) -> list[str]:
    """Find the `name=` arguments of Django routes, by which templates link to them."""
    is_python = code.grammar.family == "python"
    return re.findall(r"""name=["'](\w+)["']""", get_node_text(node)) if is_python else []
