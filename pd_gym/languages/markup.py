"""A parsed page or template: HTML elements, and the blocks of Jinja and Django."""

import re
from typing import NamedTuple

import tree_sitter_html
from tree_sitter import Language, Node, Parser

from pd_gym.languages.code import (
    get_node_text,
    iterate_ancestors,
    iterate_descendants,
)
from pd_gym.languages.tags import (
    find_template_tags,
    get_tag_keyword,
    is_comment_tag,
    is_expression_tag,
)


class TemplateBlock(NamedTuple):
    keyword: str
    start: int
    inner_start: int
    inner_end: int
    end: int


def _fill_preserving_newlines(text: bytes, filler: bytes = b" ") -> bytes:
    return re.sub(rb"[^\n]", filler, text)


def get_tag_name(element: Node) -> str:
    return get_node_text(element.children[0].named_children[0]).lower()


def list_enclosing_elements(element: Node) -> list[Node]:
    return [node for node in iterate_ancestors(element) if node.type == "element"]


class MarkupFile:
    def __init__(self, path: str, content: bytes) -> None:
        self.path = path
        self.content = content
        tags, html = find_template_tags(content), bytearray(content)
        self.template_tags = [tag for tag in tags if not is_comment_tag(tag)]
        for tag in tags:
            html[tag.start() : tag.end()] = _fill_preserving_newlines(
                tag[0], b"_" if is_expression_tag(tag) else b" "
            )
        parser = Parser(Language(tree_sitter_html.language()))
        nodes = list(iterate_descendants(parser.parse(bytes(html)).root_node))
        self.elements = [node for node in nodes if node.type == "element"]
        scripts = bytearray(_fill_preserving_newlines(content))
        for node in nodes:
            if node.type == "raw_text" and node.parent and node.parent.type == "script_element":
                scripts[node.start_byte : node.end_byte] = html[node.start_byte : node.end_byte]
        self.inline_scripts = bytes(scripts)
        """The content with all but its inline scripts blanked out."""
        self.blocks: list[TemplateBlock] = []
        self._branch_offsets: list[int] = []
        open_blocks: list[tuple[bytes, re.Match[bytes]]] = []
        for tag in self.template_tags:
            if not (tag_keyword := get_tag_keyword(tag)):
                continue
            if tag_keyword in (b"else", b"elif", b"empty"):
                self._branch_offsets.append(tag.start())
            elif not tag_keyword.startswith(b"end"):
                open_blocks.append((tag_keyword, tag))
            elif any(keyword == tag_keyword[3:] for keyword, _ in open_blocks):
                while (opening := open_blocks.pop())[0] != tag_keyword[3:]:
                    pass
                self.blocks.append(
                    TemplateBlock(opening[0].decode(), *opening[1].span(), *tag.span())
                )

    def get_line_range(self, start: int, end: int) -> range:
        return range(self.content.count(b"\n", 0, start) + 1, self.content.count(b"\n", 0, end) + 2)

    def is_range_balanced(self, start: int, end: int) -> bool:
        """Return whether removing the byte range leaves no partial template block."""
        overlapping_blocks = [
            block for block in self.blocks if start <= block.start < end or start < block.end <= end
        ]
        branch_offsets = [offset for offset in self._branch_offsets if start <= offset < end]
        return all(
            start <= block.start and block.end <= end for block in overlapping_blocks
        ) and all(
            any(block.start < offset < block.end for block in overlapping_blocks)
            for offset in branch_offsets
        )

    def find_references(self, name: str) -> list[tuple[int, int]]:
        """Find the byte ranges of template tags and event handler attributes that use `name`."""
        name_pattern = re.compile(rb"(?<![\w/-])%s(?![\w-]|\.html)" % re.escape(name.encode()))
        if name.encode() not in self.content:
            return []
        handlers = re.finditer(rb"""\son[a-z]+=(?:"[^"]*"|'[^']*')""", self.content)
        handler_ranges = [match.span() for match in handlers if name_pattern.search(match[0])]
        return handler_ranges + [
            match.span()
            for match in self.template_tags
            if name_pattern.search(_strip_prose_strings(match[0]))
        ]


def _strip_prose_strings(code: bytes) -> bytes:
    """Remove string literals that contain a space, such as _("Please edit the bill")."""
    return re.sub(
        rb""""[^"]*"|'[^']*\'""", lambda match: b"" if b" " in match[0] else match[0], code
    )
