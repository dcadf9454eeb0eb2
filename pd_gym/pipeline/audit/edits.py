"""Edits to the code that a mask removes, which is the code that a repair must write."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from tree_sitter import Node

from pd_gym.languages.code import CodeFile
from pd_gym.masking import spans
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import Mask, Span


class SourceEdit(NamedTuple):
    kind: str
    path: str
    start: int
    end: int
    text: str

    def format_description(self, tree: FileTree) -> str:
        original_text = tree[self.path][self.start : self.end].decode()
        return f"{self.kind} in {self.path}, {original_text[:60]!r} as {self.text[:60]!r}"


def create_node_edit(kind: str, code: CodeFile, node: Node, text: str) -> SourceEdit:
    return SourceEdit(kind, code.path, node.start_byte, node.end_byte, text)


def apply_edits(tree: FileTree, edits: Iterable[SourceEdit]) -> FileTree:
    spans_by_path: dict[str, list[Span]] = {}
    for edit in edits:
        spans_by_path.setdefault(edit.path, []).append(
            Span(start=edit.start, end=edit.end, stub=edit.text)
        )
    return tree | {
        path: spans.apply_spans(tree[path], file_spans)
        for path, file_spans in spans_by_path.items()
    }


def is_range_masked(mask: Mask, path: str, start: int, end: int) -> bool:
    mask_spans = (span for cut in mask.cuts if cut.file == path for span in cut.spans)
    return any(span.start <= start and end <= span.end for span in mask_spans)


def iterate_masked_nodes(project: ParsedProject, mask: Mask) -> Iterator[tuple[CodeFile, Node]]:
    for code in filter(None, (project.code_files.get(cut.file) for cut in mask.cuts)):
        for node in code.nodes:
            if is_range_masked(mask, code.path, node.start_byte, node.end_byte):
                yield code, node
