"""Generation of mutants: plausible mistakes in a repair."""

import random
import re
from collections.abc import Iterator, Set

from tree_sitter import Node

from pd_gym.curriculum.order import interleave_queues
from pd_gym.languages.code import (
    CodeFile,
    get_line_number,
    get_node_text,
    iterate_ancestors,
)
from pd_gym.pipeline.audit.edits import (
    SourceEdit,
    create_node_edit,
    is_range_masked,
    iterate_masked_nodes,
)
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.spec.coverage import SourceLine
from pd_gym.spec.task import Mask

_CONDITIONAL_NODE_TYPES = ("if_statement", "ternary_expression", "elif_clause")
_WRITE_CALL_PATTERN = re.compile(
    rb"\.(?:save|delete|insert|update|remove|create|add|execute|setItem)\w*\("
)
_REGEX_MUTATIONS = (
    ("wrong order", r"(ORDER BY [\w.]+) DESC", r"\1"),
    ("wrong order", r"(ORDER BY [\w.]+)\b(?! DESC| ASC| COLLATE|\.|\()", r"\1 DESC"),
    ("wrong order", r"\.append\(", ".insert(0, "),
    ("wrong order", r"\.push\(", ".unshift("),
    ("wrong order", r"\[(\.\.\.[\w.]+), ([\w.]+)\]", r"[\2, \1]"),
    ("wrong order", r"(?<=[\w)\]])\.map\(", ".slice().reverse().map("),
    ("wrong item", r"(WHERE [\w.]*id) = \?", r"\1 != ?"),
    ("wrong item", r"(\b\w*(?:id|Id)) ==(=?) ", r"\1 !=\2 "),
    ("wrong item", r"(\b\w*(?:id|Id)) !=(=?) ", r"\1 ==\2 "),
    ("off by one", r" ([<>])= ", r" \1 "),
    ("off by one", r"(?<=[\w)])\.length\b", ".length + 1"),
    ("off by one", r"(?<=\)) \+ 1\b", ""),
    ("inverted condition", r"(\{%-? if )(?!not )", r"\1not "),
    ("constant text", r"\{\{ ?[\w.]+(?:\|[^{}]*)? ?\}\}", "constant"),
)


def _generate_node_mutants(code: CodeFile, node: Node) -> Iterator[SourceEdit]:
    is_python, text, parent = code.grammar.family == "python", get_node_text(node), node.parent
    assert parent
    if parent.type in _CONDITIONAL_NODE_TYPES and node == parent.child_by_field_name("condition"):
        yield create_node_edit(
            "inverted condition", code, node, f"not ({text})" if is_python else f"(!({text}))"
        )
    elif node.type in ("integer", "number") and text.isdecimal():
        yield create_node_edit("off by one", code, node, str(int(text) + 1))
    elif node.type == "expression_statement" and node in code.list_statements(parent):
        yield create_node_edit("not saved", code, node, "pass" if is_python else ";")
    elif node.type in ("identifier", "attribute", "member_expression"):
        is_rendered = parent.type in ("interpolation", "template_substitution")
        is_rendered |= (
            parent.type == "jsx_expression"
            and "attribute" not in next(iterate_ancestors(parent)).type
        )
        if is_rendered or (
            node == parent.child_by_field_name("value") and "declarator" not in parent.type
        ):
            quote = "'" if '"' in get_node_text(next(iterate_ancestors(parent)))[:3] else '"'
            yield create_node_edit("constant text", code, node, f"{quote}constant{quote}")


def _is_node_covered(code: CodeFile, node: Node, covered_lines: Set[SourceLine]) -> bool:
    block_types = code.grammar.block_types
    statements = (
        n for n in (node, *iterate_ancestors(node)) if n.parent and n.parent.type in block_types
    )
    return (
        bool(code.find_enclosing_function(node))
        and (code.path, get_line_number(next(statements))) in covered_lines
    )


def _is_write_removal(project: ParsedProject, edit: SourceEdit) -> bool:
    removed_code = project.source[edit.path][edit.start : edit.end]
    return edit.kind == "not saved" and bool(_WRITE_CALL_PATTERN.search(removed_code))


def generate_mutants(
    project: ParsedProject, mask: Mask, covered_lines: Set[SourceLine]
) -> list[SourceEdit]:
    """Mutate the masked lines in `covered_lines`, in a seeded order that alternates kinds.

    The removal of a write comes first: reporting a change without saving it is the cheapest way to
    fake a repair.
    """
    nodes = (
        located_node
        for located_node in iterate_masked_nodes(project, mask)
        if located_node[1].parent and _is_node_covered(*located_node, covered_lines)
    )
    mutants = [edit for code, node in nodes for edit in _generate_node_mutants(code, node)]
    for path in (cut.file for cut in mask.cuts):
        content, code = project.source[path], project.code_files.get(path)
        for kind, pattern, replacement in _REGEX_MUTATIONS:
            for match in re.finditer(pattern.encode(), content):
                if not is_range_masked(mask, path, *match.span()):
                    continue
                if code and path not in project.markup_files:
                    node = code.root.descendant_for_byte_range(*match.span())
                    is_covered = bool(
                        node
                        and not match[0].startswith(b"{")
                        and _is_node_covered(code, node, covered_lines)
                    )
                else:
                    is_covered = (path, content.count(b"\n", 0, match.start()) + 1) in covered_lines
                if is_covered:
                    text = match.expand(replacement.encode()).decode()
                    mutants.append(SourceEdit(kind, path, *match.span(), text))
    random.Random(f"{mask.trace} {mask.scope}").shuffle(mutants)
    mutants.sort(key=lambda edit: not _is_write_removal(project, edit))
    kinds = dict.fromkeys(edit.kind for edit in mutants)
    return interleave_queues([edit for edit in mutants if edit.kind == kind] for kind in kinds)
