"""Removal of syntax nodes that leaves no stray comment, comma or blank line."""

import re
from collections import defaultdict

from tree_sitter import Node

from pd_gym.languages.code import CodeFile, get_children
from pd_gym.masking import spans
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.task import FileCut, Span, SpanContainer

_PRECEDING_BLANK_LINES_PATTERN = re.compile(rb"\n((?:[ \t]*\r?\n)+)\Z")
_FOLLOWING_BLANK_LINES_PATTERN = re.compile(rb"(?:[ \t]*\r?\n)*")
_REST_OF_LINE_PATTERN = re.compile(rb"[ \t]*(?:(?:#|//) [^\n]*)?(?:\r?\n|\Z)")
_COMMA_PATTERN = re.compile(rb"\s*, ?(?:\\\r?\n[ \t]*)?")


class SpanEditor:
    def __init__(self, source: FileTree) -> None:
        self._source = source
        self._spans: dict[str, list[Span]] = defaultdict(list)
        self._containers: dict[str, set[SpanContainer]] = defaultdict(set)

    @property
    def edited_paths(self) -> list[str]:
        return sorted(path for path, file_spans in self._spans.items() if file_spans)

    def is_range_removed(self, path: str, start: int, end: int) -> bool:
        return any(span.start <= start and end <= span.end for span in self._spans[path])

    def is_node_removed(self, code: CodeFile, node: Node) -> bool:
        return self.is_range_removed(code.path, node.start_byte, node.end_byte)

    def get_edited_content(self, path: str) -> bytes:
        return spans.apply_spans(self._source[path], self._spans[path], self._containers[path])

    def replace_range(self, path: str, start: int, end: int, stub: str = "") -> None:
        self._spans[path].append(Span(start=start, end=end, stub=stub))

    def remove_range(self, path: str, start: int, end: int) -> None:
        self._spans[path].append(self._expand_span(path, start, end))

    def clear_body(self, code: CodeFile, body: Node) -> None:
        start = body.start_byte
        previous = body.prev_sibling
        while previous and previous.type == "comment" and code.grammar.requires_nonempty_block:
            start, previous = previous.start_byte, previous.prev_sibling
        if code.content[:start].rstrip(b" \t")[-1:] != b"\n" and start != body.start_byte:
            start = body.start_byte
        self.replace_range(code.path, start, body.end_byte, code.grammar.empty_body)

    def remove_node(self, code: CodeFile, node: Node) -> None:
        """Remove a statement, clause, attribute or list item, with its comments and comma."""
        parent, start, end = node.parent, node.start_byte, node.end_byte
        assert parent
        previous = node.prev_named_sibling
        if previous is None and parent.type == "block":
            previous = parent.prev_named_sibling
        while (
            previous
            and previous.type == "comment"
            and self._is_leading_comment(code, previous, start)
        ):
            start, previous = previous.start_byte, previous.prev_named_sibling
        is_list_item = (
            parent.type not in code.grammar.block_types
            and node.type not in code.grammar.branch_types
        )
        if is_list_item and not node.type.startswith("jsx_"):
            if comma := _COMMA_PATTERN.match(code.content, end):
                end = comma.end()
            self._add_list_container(code, parent)
        elif node.type == "jsx_attribute" and code.content[start - 2 : start].strip():
            start -= 1
        elif parent.type == "block":
            self._add_block_container(code, parent)
        self.remove_range(code.path, start, end)

    def build_cuts(self) -> tuple[FileCut, ...]:
        return tuple(
            FileCut(
                file=path,
                sha256=spans.compute_sha256(self._source[path]),
                spans=tuple(spans.merge_spans(self._spans[path])),
                holders=tuple(
                    sorted(self._containers[path], key=lambda container: container.items)
                ),
            )
            for path in self.edited_paths
        )

    def _add_block_container(self, code: CodeFile, block: Node) -> None:
        assert block.parent
        colon = [child for child in block.parent.children if child.type == ":"][-1]
        line_rest = _REST_OF_LINE_PATTERN.match(code.content, block.end_byte)
        newline = "\r\n" if b"\r\n" in code.content else "\n"
        indent = code.content[
            self._find_line_start(code.content, block.start_byte) : block.start_byte
        ]
        prefix = " " if indent.strip() else newline + indent.decode()
        stub = prefix + code.grammar.empty_body + newline
        replacement = Span(
            start=colon.end_byte, end=line_rest.end() if line_rest else block.end_byte, stub=stub
        )
        self._containers[code.path].add(
            SpanContainer(items=(block.start_byte, block.end_byte), whole=replacement)
        )

    def _add_list_container(self, code: CodeFile, parent: Node) -> None:
        """Register a list, to remove its trailing comma, or an import with no name left."""
        is_import = parent.type in code.grammar.import_types
        items = parent.children_by_field_name("name") if is_import else get_children(parent)
        item_range = (items[0].start_byte, items[-1].end_byte)
        statement = parent if is_import else code.find_enclosing_import(parent)
        is_only_import_list = is_import or bool(
            parent.parent and len(get_children(parent.parent)) == 1
        )
        if statement and is_only_import_list:
            replacement = self._expand_span(code.path, statement.start_byte, statement.end_byte)
            if statement.parent and statement.parent.type == "block":
                self._add_block_container(code, statement.parent)
        else:
            replacement = Span(start=item_range[0], end=item_range[1])
        self._containers[code.path].add(SpanContainer(items=item_range, whole=replacement))

    def _is_leading_comment(self, code: CodeFile, comment: Node, start: int) -> bool:
        starts_line = not code.content[
            self._find_line_start(code.content, comment.start_byte) : comment.start_byte
        ].strip()
        return starts_line and code.content.count(b"\n", comment.end_byte, start) == 1

    @staticmethod
    def _find_line_start(content: bytes, offset: int) -> int:
        return content.rfind(b"\n", 0, offset) + 1

    def _expand_span(self, path: str, start: int, end: int) -> Span:
        """Expand a range that fills its lines to complete lines and the adjacent blank lines."""
        content = self._source[path]
        line_start = self._find_line_start(content, start)
        line_rest = _REST_OF_LINE_PATTERN.match(content, end)
        is_continuation = content.endswith((b"\\\n", b"\\\r\n"), 0, line_start)
        if is_continuation or content[line_start:start].strip() or not line_rest:
            return Span(start=start, end=end)
        blank_before = _PRECEDING_BLANK_LINES_PATTERN.search(
            content, max(line_start - 200, 0), line_start
        )
        blank_after = _FOLLOWING_BLANK_LINES_PATTERN.match(content, line_rest.end())
        assert blank_after
        next_line_prefix = content[blank_after.end() : blank_after.end() + start - line_start + 1]
        ends_block = (
            len(next_line_prefix) - len(next_line_prefix.lstrip(b" \t")) < start - line_start
            or not next_line_prefix
        )
        starts_block = content[max(line_start - 200, 0) : line_start].rstrip()[-1:] in (
            b"",
            b"{",
            b":",
            b"(",
        )
        if blank_before and (blank_after[0] or ends_block):
            return Span(start=blank_before.start(1), end=line_rest.end())
        return Span(
            start=line_start,
            end=blank_after.end() if starts_block and not ends_block else line_rest.end(),
        )
