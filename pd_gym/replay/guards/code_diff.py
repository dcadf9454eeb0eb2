"""Finds the functions in which a submitted file differs from its gold version.

The unit is a function, not a line, because a line that never runs can still change its function:
it can make a name local, or make the function a generator.
"""

import re
import sys
from collections.abc import Callable, Iterator, Sequence, Set
from typing import NamedTuple

from tree_sitter import Node

from pd_gym.languages.code import CodeFile, get_node_text, iterate_descendants
from pd_gym.replay.guards.bindings import (
    Binding,
    find_bindings,
    get_module_node,
    has_header_side_effect,
)

_PRAGMA_PATTERN = re.compile(rb"coding[:=]|@jsx|@__")
"""Matches the comments that an interpreter or a bundler reads."""
_MAX_EXTRA_DEPTH = 20
"""Of a submitted syntax tree over the gold one. The analysis takes cubic time in the depth."""


class UnobservableChangeError(Exception):
    """Coverage cannot tell which traces a change affects."""


class _Outline(NamedTuple):
    tokens: list[str | bytes]
    """The syntax of a module or a function, without layout, comments or inner function bodies."""
    functions: list[Node]
    """The inner functions, in order."""
    skipped_offsets: dict[Node, int]
    """For each node that was left out, the number of tokens before it."""


class CodeDiff:
    def __init__(
        self,
        gold: CodeFile,
        masked: CodeFile,
        submitted: CodeFile,
        is_covered: Callable[[range], bool],
        other_files: Sequence[bytes],
    ) -> None:
        """`is_covered(lines)` returns whether any trace runs one of these lines of `gold`."""
        self._gold, self._masked, self._submitted = gold, masked, submitted
        self._is_covered = is_covered
        self._other_files = other_files
        self._masked_function_names = {
            get_node_text(masked.get_name_node(function)) for function in masked.functions
        } | {""}
        self._changed_ranges: list[range] = []

    def find_changed_ranges(self) -> list[range]:
        """Return line ranges of the gold file, or raise UnobservableChangeError.

        A binding that the masked file lacks may move, go or be new, since a repair writes it from
        scratch. Any other change outside a function runs at import, and is unobservable.
        """
        gold, submitted = self._gold, self._submitted
        if gold.root.has_error or submitted.root.has_error:
            raise UnobservableChangeError(f"{gold.path} has a syntax error")
        if _measure_depth(submitted.root) > _measure_depth(gold.root) + _MAX_EXTRA_DEPTH:
            raise UnobservableChangeError(f"{gold.path} is nested too deeply to analyze")
        if self._masked.content == gold.content:
            # The parser accepts some code that does not load. The lineage proves that a masked
            # file loads. For another file, only the traces that load it do.
            self._changed_ranges.append(range(1, gold.root.end_point[0] + 2))
        masked_keys = find_bindings(self._masked).keys()
        old, new = (
            {key: value for key, value in find_bindings(file).items() if key not in masked_keys}
            for file in (gold, submitted)
        )
        old_outline, new_outline = (
            self._build_outline(file, file.root, {binding.node for binding in bindings.values()})
            for file, bindings in ((gold, old), (submitted, new))
        )
        if old_outline.tokens != new_outline.tokens:
            raise UnobservableChangeError(f"{gold.path} differs in code that runs at import")
        pairs = list(zip(old_outline.functions, new_outline.functions, strict=True))
        for key in old.keys() | new.keys():
            pairs += self._compare_bindings(old.get(key), new.get(key))
        for key in old.keys() & new.keys():
            old_offset = old_outline.skipped_offsets.get(old[key].node, 0)
            is_later = new_outline.skipped_offsets.get(new[key].node, 0) > old_offset
            # A JavaScript `const` is not hoisted, and top-level code can differ by page.
            if is_later and _is_variable_declaration(new[key]):
                self._record_references(old[key])  # They may now run before it is bound.
        while pairs:
            pairs += self._compare_functions(*pairs.pop())
        return self._changed_ranges

    def _compare_bindings(
        self, old: Binding | None, new: Binding | None
    ) -> Iterator[tuple[Node, Node]]:
        """Record the effect of a changed binding. Yield its two versions, if both are functions."""
        if old and new and (old.kind, old.signature) == (new.kind, new.signature):
            if old.function and new.function:
                yield old.function, new.function
        elif new and new.kind == "import" and not self._is_module_inert(new.module):
            raise UnobservableChangeError(f"importing {new.module} may run new code")
        elif old:
            if old.kind == "constant" and new:
                raise UnobservableChangeError(f"a framework may read the constant {old.name}")
            if old.function:
                self._record_function(old.function)
            self._record_references(old)
        elif new:
            is_used = len(self._submitted.nodes_by_name.get(new.name, ())) > 1
            if new.kind == "method" or new.name.startswith("__") or not is_used:
                raise UnobservableChangeError(f"a framework may look up the new name {new.name}")
            self._record_references(new)

    def _is_module_inert(self, module: str) -> bool:
        """Return whether an import from `module` runs no app code that the gold file does not.

        In Python, a name that is imported from any other package may be a submodule.
        """
        if self._gold.grammar.family == "python":
            return re.split(r"[. ]", module)[0] in sys.stdlib_module_names
        return any(binding.module == module for binding in find_bindings(self._gold).values())

    def _compare_functions(self, old: Node, new: Node) -> Iterator[tuple[Node, Node]]:
        """Record `old` if its own code differs from `new`. Otherwise yield the inner functions."""
        if old.text == new.text:
            return
        old_outline = self._build_outline(self._gold, old)
        new_outline = self._build_outline(self._submitted, new)
        if old_outline.tokens == new_outline.tokens:
            yield from zip(old_outline.functions, new_outline.functions, strict=True)
        else:
            self._record_function(old)

    def _record_references(self, binding: Binding) -> None:
        """Record each function of the gold file that mentions the name of `binding`."""
        name = binding.name.encode()
        pattern = re.compile(rb"(?<![\w$])%s(?![\w$])" % re.escape(name))
        if binding.kind != "import" and any(
            name in content and pattern.search(content) for content in self._other_files
        ):
            raise UnobservableChangeError(f"another file mentions {binding.name}")
        definition_nodes = set(iterate_descendants(binding.node))
        for node in self._gold.nodes_by_name.get(binding.name, ()):
            if node not in definition_nodes:
                if not (function := self._gold.find_enclosing_function(node)):
                    raise UnobservableChangeError(f"{binding.name} is used at import")
                self._record_function(function)

    def _record_function(self, function: Node) -> None:
        """Record the lines of `function`. If none is covered, use the function that encloses it."""
        while not ((lines := self._get_body_range(function)) and self._is_covered(lines)):
            if enclosing_function := self._gold.find_enclosing_function(function):
                function = enclosing_function
            elif lines and not self._exists_when_masked(self._gold, function):
                return  # No trace runs it, and the guards pass without it.
            else:
                raise UnobservableChangeError(f"{self._gold.path} has a function with no coverage")
        self._changed_ranges.append(lines)

    def _get_body_range(self, function: Node) -> range:
        """Return the lines of the body. The range is empty if it starts on the header's line."""
        entry_line = self._gold.get_entry_line(function)
        return range(entry_line, function.end_point[0] + 2) if entry_line else range(0)

    def _exists_when_masked(self, file: CodeFile, function: Node) -> bool:
        """Return whether the masked file has a function of this name. True if it has no name."""
        return get_node_text(file.get_name_node(function)) in self._masked_function_names

    def _build_outline(
        self, file: CodeFile, root: Node, skipped_nodes: Set[Node] = frozenset()
    ) -> _Outline:
        outline = _Outline([], [], {})
        stack: list[Node | bytes] = [root]
        while stack:
            node = stack.pop()
            if isinstance(node, bytes):
                outline.tokens.append(node)
            elif node in skipped_nodes:
                outline.skipped_offsets[node] = len(outline.tokens)
            elif node.type == "comment":
                if node.text and _PRAGMA_PATTERN.search(node.text):
                    outline.tokens.append(node.text)
            elif node.type in file.grammar.function_types and node != root:
                outline.functions.append(node)
                outline.tokens.extend(("function", self._get_visible_header(file, node)))
            elif node.type in file.grammar.import_types:
                outline.tokens.extend(_list_import_tokens(file, node, skipped_nodes))
            elif node.type in file.grammar.string_types or not node.child_count:
                outline.tokens.append(node.text or b"")
            else:
                outline.tokens.append(node.type)
                stack += [b"", *reversed([*_iter_children_and_gaps(file, node)])]
        return outline

    def _get_visible_header(self, file: CodeFile, function: Node) -> bytes:
        """Return the part of `function` that can have an effect without a call to it."""
        body = function.child_by_field_name("body")
        if body and (
            self._exists_when_masked(file, function) or has_header_side_effect(file, function)
        ):
            statements = file.list_statements(body)
            docstring = b"".join(
                child.text or b""
                for child in body.named_children
                if child.type == "expression_statement" and child not in statements
            )
            header = (child.text or b"" for child in function.children if child != body)
            return b" ".join(part for part in header if not part.startswith(b"#")) + docstring
        return get_node_text(file.get_name_node(function)).encode()


def _is_variable_declaration(binding: Binding) -> bool:
    declaration = binding.node.child_by_field_name("declaration") or binding.node
    return declaration.type in ("lexical_declaration", "variable_declaration")


def _measure_depth(root: Node) -> int:
    depth, nodes = 0, [root]
    while nodes:
        depth, nodes = depth + 1, [child for node in nodes for child in node.named_children]
    return depth


def _iter_children_and_gaps(file: CodeFile, node: Node) -> Iterator[Node | bytes]:
    """Yield the children of `node`, and any text between them that is not whitespace."""
    offset = node.start_byte
    for child in node.children:
        yield from file.content[offset : child.start_byte].split()
        yield child
        offset = child.end_byte
    yield from file.content[offset : node.end_byte].split()


def _list_import_tokens(file: CodeFile, statement: Node, skipped_items: Set[Node]) -> list[bytes]:
    """Return the tokens of an import statement less `skipped_items`. None, if no item remains."""
    module, tokens, stack = get_module_node(statement), [], [statement]
    has_item = has_skipped_item = False
    while stack:
        node = stack.pop()
        if node in skipped_items:
            has_skipped_item = True
        elif node != module and node.child_count and node.type != "wildcard_import":
            stack += reversed(node.children)
        elif node.type not in (",", "(", ")", "comment"):
            has_item |= node.is_named and node != module
            tokens.append(node.text or b"")
    return tokens if has_item or not has_skipped_item else []
