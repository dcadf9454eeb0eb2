"""The description of a language for the mask planner, as sets of tree-sitter node types."""

from collections.abc import Callable
from dataclasses import dataclass


def parse_node_types(text: str) -> frozenset[str]:
    return frozenset(text.split())


@dataclass(frozen=True)
class Grammar:
    family: str
    """Names are looked up across the files of one family."""
    language: Callable[[], object]
    function_types: frozenset[str]
    wrapper_types: frozenset[str]
    """Nodes that are removed with the definition inside them, such as decorators and `export`."""
    block_types: frozenset[str]
    """Nodes whose children are statements."""
    branch_types: frozenset[str]
    """Clauses that can be removed without their statement."""
    list_types: frozenset[str]
    """Nodes whose children are comma-separated and individually removable."""
    identifier_types: frozenset[str]
    import_types: frozenset[str]
    string_types: frozenset[str]
    call_types: frozenset[str]
    empty_body: str
    requires_nonempty_block: bool
    """Whether an empty block is a syntax error."""
