"""A source file parsed with tree-sitter."""

import functools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Language, Node, Parser

from pd_gym.languages.grammar import Grammar


def iterate_descendants(node: Node) -> Iterator[Node]:
    """Yield `node` and all its named descendants, in source order."""
    stack = [node]
    while stack:
        yield (node := stack.pop())
        stack += reversed(node.named_children)


def iterate_ancestors(node: Node) -> Iterator[Node]:
    while node.parent:
        yield (node := node.parent)


def get_node_text(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def get_line_number(node: Node) -> int:
    return node.start_point[0] + 1


def get_children(node: Node) -> list[Node]:
    return [child for child in node.named_children if child.type != "comment"]


def is_enclosing_node(outer: Node, inner: Node) -> bool:
    return outer.start_byte <= inner.start_byte and inner.end_byte <= outer.end_byte


def _is_docstring(node: Node) -> bool:
    return node.type == "expression_statement" and node.named_children[0].type == "string"


def _is_class_member(node: Node | None) -> bool:
    return bool(node and node.parent and node.parent.parent and "class" in node.parent.parent.type)


class CodeDefinition(NamedTuple):
    identifier: str
    name_node: Node
    node: Node
    entry_line: int
    """See `CodeFile.get_entry_line`. 0 for a constant."""


class CodeFile:
    def __init__(
        self, path: str, content: bytes, grammar: Grammar, isolated_content: bytes = b""
    ) -> None:
        """Parse `isolated_content` if given: `content` with other languages blanked out."""
        self.path = path
        self.content = content
        self.grammar = grammar
        self.root = (
            Parser(Language(grammar.language())).parse(isolated_content or content).root_node
        )

    @functools.cached_property
    def nodes(self) -> list[Node]:
        return list(iterate_descendants(self.root))

    @functools.cached_property
    def functions(self) -> list[Node]:
        return [node for node in self.nodes if node.type in self.grammar.function_types]

    @functools.cached_property
    def nodes_by_name(self) -> dict[str, list[Node]]:
        """The occurrences of each identifier, including the strings of Python's `__all__`."""
        occurrences = defaultdict(list)
        for node in self.nodes:
            if node.type in self.grammar.identifier_types:
                occurrences[get_node_text(node)].append(node)
            elif node.type == "assignment" and get_node_text(node.children[0]) == "__all__":
                for item in (
                    descendant
                    for descendant in iterate_descendants(node)
                    if descendant.type == "string"
                ):
                    occurrences[get_node_text(item)[1:-1]].append(item)
        return dict(occurrences)

    @functools.cached_property
    def definitions(self) -> list[CodeDefinition]:
        """Undecorated functions outside classes, and top-level constants without calls."""
        candidates = [
            (self.get_name_node(function), function, self.get_entry_line(function))
            for function in self.functions
            if self.get_full_definition(function).type != "decorated_definition"
            and not _is_class_member(function)
        ]
        non_constant_types = self.grammar.call_types | self.grammar.function_types
        for node in (n for n in self.nodes if n.type in ("assignment", "variable_declarator")):
            is_top_level = not (self.find_enclosing_function(node) or _is_class_member(node.parent))
            if is_top_level and not any(
                descendant.type in non_constant_types for descendant in iterate_descendants(node)
            ):
                candidates.append((node.named_children[0], node, 0))
        return [
            CodeDefinition(get_node_text(name), name, node, entry_line)
            for name, node, entry_line in candidates
            if name
        ]

    def list_statements(self, block: Node | None) -> list[Node]:
        """List the statements of `block`, except for docstrings and hoisted functions."""
        if block is None:
            return []
        if block.type not in self.grammar.block_types:
            nested_blocks = [
                child for child in block.named_children if child.type in self.grammar.block_types
            ]
            return (
                self.list_statements(nested_blocks[0])
                if block.type in self.grammar.branch_types and nested_blocks
                else [block]
            )
        return [
            node
            for node in get_children(block)
            if node != block.child_by_field_name("value")
            and node.type != "function_declaration"
            and not _is_docstring(node)
        ]

    def get_entry_line(self, node: Node) -> int:
        """Return the first executed line of a function or clause; 0 if it is the header line."""
        body = (
            node.child_by_field_name("body") if node.type in self.grammar.function_types else node
        )
        first_statement = next(iter(self.list_statements(body)), None)
        return (
            get_line_number(first_statement)
            if first_statement and get_line_number(first_statement) > get_line_number(node)
            else 0
        )

    def get_name_node(self, function: Node) -> Node | None:
        """Return the node that names `function`, or None if it is anonymous."""
        if function.parent and function.parent.type == "variable_declarator":
            return function.parent.child_by_field_name("name")
        is_anonymous = function.type in ("function_expression", "arrow_function")
        return None if is_anonymous else function.child_by_field_name("name")

    def get_full_definition(self, definition: Node) -> Node:
        """Expand `definition` to its decorators, its `export` or its variable declaration."""
        for ancestor in iterate_ancestors(definition):
            if ancestor.type not in self.grammar.wrapper_types:
                break
            if sum(child.type == "variable_declarator" for child in ancestor.children) > 1:
                break
            definition = ancestor
        return definition

    def find_enclosing_function(self, node: Node) -> Node | None:
        return next(
            (n for n in iterate_ancestors(node) if n.type in self.grammar.function_types), None
        )

    def find_enclosing_import(self, node: Node) -> Node | None:
        return next(
            (n for n in iterate_ancestors(node) if n.type in self.grammar.import_types), None
        )

    @functools.cached_property
    def imports_by_name(self) -> dict[str, Node]:
        """The item of an import statement that binds each local name."""
        imports = {}
        for statement in (n for n in self.nodes if n.type in self.grammar.import_types):
            items = statement.children_by_field_name("name")
            for clause in (n for n in statement.children if n.type == "import_clause"):
                for part in get_children(clause):
                    items += get_children(part) if part.type == "named_imports" else [part]
            for item in items:
                names = [
                    n for n in iterate_descendants(item) if n.type in self.grammar.identifier_types
                ]
                if names:
                    imports[get_node_text(names[0 if item.type == "dotted_name" else -1])] = item
        return imports
