"""Generation of rewrites: implementations of a repair with the same user-visible behavior."""

import re
from collections.abc import Iterator, Set

from pd_gym.languages.code import (
    get_children,
    get_line_number,
    get_node_text,
    iterate_descendants,
)
from pd_gym.languages.markup import get_tag_name
from pd_gym.pipeline.audit.edits import (
    SourceEdit,
    create_node_edit,
    is_range_masked,
    iterate_masked_nodes,
)
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.spec.coverage import SourceLine
from pd_gym.spec.task import Mask

_CLASS_ATTRIBUTE_PATTERN = re.compile(rb"""\bclass(?:Name)?(?:=|: )["'`]([^"'`]*)""")
_ID_ATTRIBUTE_PATTERN = re.compile(rb"""\bid(?:=|: )["'`]([a-z]+(?:-[a-z]+)+)(?=["'`]|-[${])""")
_POST_ROUTE_PATTERN = re.compile(rb"""\.route\(["'][^"']*?(\w)/?["'], methods=\[["']POST["']\]""")
_PYTHON_DELAY_CODE = '__import__("time").sleep(0.2)'
_NODE_DELAY_CODE = (
    "globalThis.process && Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 200);"
)
_CONTROL_WRAPPER_TAG = '<span style="pointer-events: none">'
"""Without the style, a click is lost if a script re-renders the span under the pointer."""
_NESTED_CONTROL_PATTERN = re.compile(rb"<(?:a|button|input)\b")
_BROWSER_DELAY_CODE = " await new Promise((done) => setTimeout(done, 700));"


def generate_rewrites(
    project: ParsedProject, mask: Mask, covered_lines: Set[SourceLine]
) -> list[SourceEdit]:
    """Return all applicable rewrites. They can be applied together."""
    edits = [
        *_generate_name_rewrites(project, mask),
        *_generate_wrapper_rewrites(project, mask),
        *_generate_endpoint_rewrites(project, mask),
    ]
    return list(dict.fromkeys([*edits, *_generate_delay_rewrites(project, mask, covered_lines)]))


def _find_masked_matches(
    project: ParsedProject, mask: Mask, pattern: re.Pattern[bytes]
) -> Iterator[tuple[str, re.Match[bytes]]]:
    for cut in mask.cuts:
        for match in pattern.finditer(project.source[cut.file]):
            if is_range_masked(mask, cut.file, *match.span()):
                yield cut.file, match


def _create_project_wide_edits(
    project: ParsedProject, kind: str, pattern: bytes, text: str
) -> list[SourceEdit]:
    """Replace `pattern` in all files. Return no edits if a non-editable file matches."""
    edits = [
        SourceEdit(kind, path, *match.span(), text)
        for path, content in project.source.items()
        for match in re.finditer(pattern, content)
    ]
    return edits if all(project.is_editable(edit.path) for edit in edits) else []


def _generate_name_rewrites(project: ParsedProject, mask: Mask) -> Iterator[SourceEdit]:
    """Add a CSS class, and rename ids and the classes of the app's editable style sheets."""
    styles = b"".join(
        content
        for path, content in project.source.items()
        if path.endswith(".css") and project.is_editable(path)
    )
    for path, match in _find_masked_matches(project, mask, _CLASS_ATTRIBUTE_PATTERN):
        yield SourceEdit("class names", path, match.start(1), match.start(1), "rewritten ")
        for name in re.findall(rb"(?<![\w$-])[a-z]+(?:-[a-z]+)+(?![\w$-])", match[1]):
            if b".%s " % name in styles:
                yield from _create_project_wide_edits(
                    project, "class names", rb"(?<=[.\s\"'`]%s)(?![\w./-])" % name, "-2"
                )
    for _, match in _find_masked_matches(project, mask, _ID_ATTRIBUTE_PATTERN):
        yield from _create_project_wide_edits(
            project, "ids", rb"(?<=[#\"'`])(?=%s(?:[\"'`\s]|-[${]))" % match[1], "other-"
        )


def _generate_wrapper_rewrites(project: ParsedProject, mask: Mask) -> Iterator[SourceEdit]:
    for code, node in iterate_masked_nodes(project, mask):
        text, parent = get_node_text(node), node.parent
        if (
            node.type == "jsx_text"
            and text.strip()
            and not re.match("<(option|textarea)", get_node_text(parent))
        ):
            text_start, text_end = len(text) - len(text.lstrip()), len(text.rstrip())
            yield create_node_edit(
                "wrappers",
                code,
                node,
                f"{text[:text_start]}<span>{text.strip()}</span>{text[text_end:]}",
            )
        elif node.type == "call_expression" and (
            call := re.match(r'(\w+)\(\s*"(button|p|h\d|li)",\s*\{', text)
        ):
            last_argument = get_children(get_children(node)[-1])[-1]
            if last_argument.type in ("string", "template_string", "member_expression"):
                yield SourceEdit(
                    "wrappers",
                    code.path,
                    last_argument.start_byte,
                    last_argument.start_byte,
                    f'{call[1]}("div", {{}}, ',
                )
                yield SourceEdit(
                    "wrappers", code.path, last_argument.end_byte, last_argument.end_byte, ")"
                )
    for page in filter(None, (project.markup_files.get(cut.file) for cut in mask.cuts)):
        for element in page.elements:
            start, end = element.children[0].end_byte, element.children[-1].start_byte
            has_text = (
                get_tag_name(element) in ("a", "button", "td", "th", "h2", "h3") and start < end
            )
            is_closed = element.children[-1].type == "end_tag" and page.is_range_balanced(
                start, end
            )
            # A script may read the markup of an element that has an id.
            has_id = b" id=" in page.content[element.start_byte : start]
            if (
                has_text
                and is_closed
                and not has_id
                and is_range_masked(mask, page.path, start, end)
            ):
                opening_tag = (
                    _CONTROL_WRAPPER_TAG if get_tag_name(element) in ("a", "button") else "<span>"
                )
                if opening_tag == _CONTROL_WRAPPER_TAG and _NESTED_CONTROL_PATTERN.search(
                    page.content, start, end
                ):
                    continue  # The nested control would no longer receive pointer events.
                yield SourceEdit("wrappers", page.path, start, start, opening_tag)
                yield SourceEdit("wrappers", page.path, end, end, "</span>")


def _generate_endpoint_rewrites(project: ParsedProject, mask: Mask) -> Iterator[SourceEdit]:
    if any(_find_masked_matches(project, mask, re.compile(rb"[\"'`]/api/"))):
        yield from _create_project_wide_edits(
            project, "endpoints", rb"(?<=[\"'`}]/)api(?=[/$\"'`])", "rpc"
        )
    for path, match in _find_masked_matches(project, mask, _POST_ROUTE_PATTERN):
        if b">" not in project.source[path][match.end(1) : match.end(1) + 1]:
            yield SourceEdit("endpoints", path, match.end(1), match.end(1), "-other")


def _generate_delay_rewrites(
    project: ParsedProject, mask: Mask, covered_lines: Set[SourceLine]
) -> Iterator[SourceEdit]:
    """Insert a delay at the start of a server handler, and a timer after a page's `await`."""
    edits_by_delay: dict[str, SourceEdit] = {}
    for code, node in iterate_masked_nodes(project, mask):
        if (
            node.type not in code.grammar.function_types
            or (code.path, code.get_entry_line(node)) not in covered_lines
        ):
            continue
        body = node.child_by_field_name("body")
        if not body or body.type not in code.grammar.block_types:
            continue
        first_statement = code.list_statements(body)[0]
        offset, is_server_code = (
            first_statement.start_byte,
            b'"node:' in code.content or "server" in code.path,
        )
        if re.search(r"\b(request|params|req)\b", get_node_text(node)):
            if code.grammar.family == "python":
                delay_code = f"{_PYTHON_DELAY_CODE}\n{' ' * first_statement.start_point[1]}"
                edits_by_delay.setdefault(
                    "slow", SourceEdit("a slower reply", code.path, offset, offset, delay_code)
                )
            elif is_server_code:
                edits_by_delay.setdefault(
                    "slow",
                    SourceEdit("a slower reply", code.path, offset, offset, _NODE_DELAY_CODE),
                )
        for statement in code.list_statements(body) if code.grammar.family != "python" else ():
            has_await = any(
                descendant.type == "await_expression"
                for descendant in iterate_descendants(statement)
            )
            is_simple_statement = statement.type in ("expression_statement", "lexical_declaration")
            if (
                has_await
                and is_simple_statement
                and not is_server_code
                and (code.path, get_line_number(statement)) in covered_lines
                and get_node_text(node).startswith("async")
            ):
                end = statement.end_byte
                edits_by_delay.setdefault(
                    "timer",
                    SourceEdit("a short timer", code.path, end, end, f";{_BROWSER_DELAY_CODE}"),
                )
    yield from edits_by_delay.values()
