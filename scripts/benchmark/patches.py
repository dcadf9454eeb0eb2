"""Generates variants of a task's gold patch: a correct rewrite, a regression, and a hang."""

import functools
import random
from collections.abc import Iterator

from tree_sitter import Node

from pd_gym.languages.code import CodeFile
from pd_gym.masking.patch import compute_changes
from pd_gym.pipeline.audit.edits import SourceEdit, apply_edits, iterate_masked_nodes
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.replay.grade import RepairGrader
from pd_gym.spec.serialization import FileTree

BREAKAGE_KINDS = (
    "function in a masked file",
    "function in another file",
    "template",
    "function in a masked file",
    "code that runs at import",
    "function in a masked file",
    "function in another file",
    "template",
)
"""Used in rotation. Those for which selection is narrowest occur most often."""

_STATEMENT_TYPES = ("return_statement", "expression_statement")
_parse_project = functools.cache(ParsedProject)


def _is_function_statement(code: CodeFile, node: Node) -> bool:
    return (
        node.type in _STATEMENT_TYPES
        and node.parent.type in code.grammar.block_types
        and node in code.list_statements(node.parent)
        and bool(code.find_enclosing_function(node))
    )


def _insert_before(code: CodeFile, node: Node, text: str) -> SourceEdit:
    return SourceEdit("insertion", code.path, node.start_byte, node.start_byte, text)


def rewrite_masked_code(grader: RepairGrader) -> FileTree:
    """Return the gold files with a no-op in every masked function and template.

    It stands for a repair that has the reference's structure, but none of its text.
    """
    project = _parse_project(grader.installed_app)
    edits = {
        _insert_before(code, node, "0; ")
        for mask in grader.installed_app.app.get_masks(grader.task)
        for code, node in iterate_masked_nodes(project, mask)
        if _is_function_statement(code, node)
    }
    files = apply_edits(grader.gold_files, edits)
    for path in compute_changes(grader.initial_files, files).keys() & project.markup_files.keys():
        files[path] += b"\n"
    return files


def hang_server(grader: RepairGrader) -> FileTree | None:
    """Return the gold files with a sleep in each masked Python function, if there is one."""
    project = _parse_project(grader.installed_app)
    edits = {
        _insert_before(code, node, "__import__('time').sleep(1e6); ")
        for mask in grader.installed_app.app.get_masks(grader.task)
        for code, node in iterate_masked_nodes(project, mask)
        if code.grammar.family == "python" and _is_function_statement(code, node)
    }
    return apply_edits(grader.gold_files, edits) if edits else None


def break_unrelated_code(grader: RepairGrader, index: int) -> tuple[str, FileTree | None]:
    """Return a kind of breakage, and the gold files with one in code that the lineage skips."""
    rng = random.Random(index)
    for offset in range(len(BREAKAGE_KINDS)):
        kind = BREAKAGE_KINDS[(index + offset) % len(BREAKAGE_KINDS)]
        if edits := list(_iter_breaking_edits(grader, kind)):
            return kind, apply_edits(grader.gold_files, [rng.choice(edits)])
    return "none", None


def _iter_breaking_edits(grader: RepairGrader, kind: str) -> Iterator[SourceEdit]:
    """Yield edits of `kind`. Coverage excludes code of the lineage, but does not pick the rest.

    So an edit can hit code that the stored coverage wrongly attributes to no guard.
    """
    project, app = _parse_project(grader.installed_app), grader.installed_app.app
    lineage = [e for e in app.coverage.traces if e.trace in (None, *grader.task.lineage)]
    other_entries = [entry for entry in app.coverage.traces if entry not in lineage]
    masked_paths = compute_changes(grader.initial_files, grader.gold_files).keys()
    used_paths = {path for entry in other_entries for path in entry.files}
    if kind == "template":
        lineage_paths = {path for entry in lineage for path in entry.files}
        for path in sorted(used_paths & project.markup_files.keys() - lineage_paths):
            yield SourceEdit(kind, path, 0, len(project.source[path]), "<p>Broken</p>")
        return
    for path in sorted(used_paths & project.code_files.keys() - project.markup_files.keys()):
        code = project.code_files[path]
        if kind.startswith("function") and (path in masked_paths) != ("masked" in kind):
            continue
        is_python = code.grammar.family == "python"
        for function in code.functions:
            lines = range(code.get_entry_line(function), function.end_point[0] + 2)
            if not lines.start or any(entry.intersects_lines(path, lines) for entry in lineage):
                continue
            statement = code.list_statements(function.child_by_field_name("body"))[0]
            if statement.parent.type not in code.grammar.block_types:
                continue
            if kind.startswith("function"):
                indent = "\n" + " " * statement.start_point[1]
                error = "raise RuntimeError" if is_python else "throw new Error();"
                yield _insert_before(code, statement, error + indent)
            elif function.parent == code.root and (name := code.get_name_node(function)):
                end = function.end_byte
                stub = "lambda *_, **__: None" if is_python else "() => {};"
                yield SourceEdit(kind, path, end, end, f"\n{name.text.decode()} = {stub}\n")
