"""Finds the definitions in a file that do nothing at import but bind a name."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from tree_sitter import Node

from pd_gym.languages.code import CodeFile, get_node_text, iterate_descendants
from pd_gym.languages.grammar import parse_node_types

_SIDE_EFFECT_TYPES = parse_node_types(
    "assignment assignment_expression augmented_assignment_expression await_expression decorator "
    "delete named_expression new_expression update_expression"
)
"""Besides calls, the nodes of an expression that can change other state."""


class Binding(NamedTuple):
    kind: Literal["function", "method", "constant", "import"]
    name: str
    node: Node
    """The complete definition, or one item of an import statement."""
    signature: str
    """What the name is bound to, apart from `function`. For a function, its `export` or `const`."""
    function: Node | None = None
    class_name: str = ""
    module: str = ""
    """For an import, the module that it loads."""


def find_bindings(file: CodeFile) -> dict[tuple[str, str], Binding]:
    """Return the bindings by class name and name. A name that is bound twice is left out."""
    bindings = defaultdict(list)
    for binding in (*_iter_functions(file), *_iter_constants(file), *_iter_imports(file)):
        bindings[binding.class_name, binding.name].append(binding)
    return {key: group[0] for key, group in bindings.items() if len(group) == 1}


def has_header_side_effect(file: CodeFile, function: Node) -> bool:
    """Return whether the definition of `function` runs code, as a default value can."""
    body = function.child_by_field_name("body")
    return any(_has_side_effect(file, node) for node in function.named_children if node != body)


def _has_side_effect(file: CodeFile, expression: Node) -> bool:
    node_types = {
        child.type for node in iterate_descendants(expression) for child in (node, *node.children)
    }
    return not node_types.isdisjoint(_SIDE_EFFECT_TYPES | file.grammar.call_types)


def _reads_name(expression: Node) -> bool:
    name_types = ("identifier", "shorthand_property_identifier", "this", "member_expression")
    return any(node.type in name_types for node in iterate_descendants(expression))


def _iter_functions(file: CodeFile) -> Iterator[Binding]:
    for function in file.functions:
        name, node = get_node_text(file.get_name_node(function)), file.get_full_definition(function)
        previous = node.prev_named_sibling
        is_decorated = node.type == "decorated_definition" or (
            previous is not None and previous.type == "decorator"
        )
        if not name or is_decorated or has_header_side_effect(file, function):
            continue
        owner = node.parent and node.parent.parent
        prefix = file.content[node.start_byte : function.start_byte].decode(errors="replace")
        if node.parent == file.root:
            yield Binding("function", name, node, prefix, function)
        elif owner and "class" in owner.type and not file.find_enclosing_function(node):
            class_name = get_node_text(owner.child_by_field_name("name"))
            yield Binding("method", name, node, prefix, function, class_name or "<anonymous>")


def _iter_constants(file: CodeFile) -> Iterator[Binding]:
    for definition in file.definitions:
        if definition.node.type in file.grammar.function_types:
            continue
        node = file.get_full_definition(definition.node)
        if node.parent and node.parent.type == "expression_statement":
            node = node.parent
        # Reading a name can throw, which would abort a script on some pages only.
        is_plain = definition.name_node.type == "identifier" and not any(
            _has_side_effect(file, child) or _reads_name(child)
            for child in definition.node.named_children[1:]
        )
        if is_plain and node.parent == file.root:
            yield Binding("constant", definition.identifier, node, get_node_text(node))


def _iter_imports(file: CodeFile) -> Iterator[Binding]:
    for name, item in file.imports_by_name.items():
        statement = file.find_enclosing_import(item)
        if statement and statement.parent == file.root:
            module = get_node_text(get_module_node(statement))
            parent_type = item.parent.type if item.parent else ""
            signature = f"{module} {parent_type} {get_node_text(item)}"
            yield Binding("import", name, item, signature, module=module or get_node_text(item))


def get_module_node(import_statement: Node) -> Node | None:
    """Return the part that follows `from`."""
    get_field = import_statement.child_by_field_name
    return get_field("module_name") or get_field("source")
