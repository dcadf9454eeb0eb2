"""Validation of the line ranges that a model proposes, and their conversion to cuts."""

import itertools
import re
from collections.abc import Sequence, Set
from pathlib import PurePosixPath

from pydantic import Field

from pd_gym.languages import GRAMMARS_BY_SUFFIX, JAVASCRIPT_GRAMMAR, MARKUP_SUFFIXES
from pd_gym.languages.code import CodeFile
from pd_gym.languages.markup import MarkupFile
from pd_gym.pipeline.craft import controls
from pd_gym.pipeline.craft.span_editor import SpanEditor
from pd_gym.pipeline.recorder import RejectedError
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.spec.coverage import SourceLine
from pd_gym.spec.serialization import FrozenModel
from pd_gym.spec.task import FileCut, Scope

_MASK_HINT_PATTERN = re.compile(
    r"todo|fixme|\bxxx\b|implement|\bstub|placeholder|\bmask|removed|omitted|missing|restore"
    r"|your code|coming soon|(?:^|\s)(?:#\s|//|/\*|<!--|\{#)",
    re.IGNORECASE,
)


class ProposedLineRange(FrozenModel):
    path: str
    start: int = Field(ge=1, description="The first line.")
    end: int = Field(ge=1, description="The last line.")
    stub: str = Field(default="", max_length=2000, description="Indented lines to put there.")


def build_cuts_from_ranges(
    installed_app: InstalledApp,
    ranges: Sequence[ProposedLineRange],
    covered_lines: Set[SourceLine],
    scope: Scope,
    target_controls: controls.ControlNames,
) -> tuple[FileCut, ...]:
    """Convert `ranges` to cuts, or raise `RejectedError`.

    `covered_lines` are those that the trace runs, and `target_controls` those that it uses and its
    ancestors do not.
    """
    span_editor = SpanEditor(installed_app.source)
    for line_range in ranges:
        _apply_line_range(installed_app, span_editor, line_range)
    for first, second in itertools.pairwise(
        sorted(ranges, key=lambda item: (item.path, item.start))
    ):
        if first.path == second.path and second.start <= first.end:
            raise RejectedError("the model's spans overlap", f"{first.path}:{second.start}")
    if not any(
        (item.path, line) in covered_lines
        for item in ranges
        for line in range(item.start, item.end + 1)
    ):
        raise RejectedError("the model's spans contain no code that the trace runs")
    removed_control_count = 0
    for path in span_editor.edited_paths:
        count_before, parsed_before = _count_controls_and_check_syntax(
            path, installed_app.source[path], target_controls
        )
        count_after, parses_after = _count_controls_and_check_syntax(
            path, span_editor.get_edited_content(path), target_controls
        )
        if parsed_before and not parses_after:
            raise RejectedError("the model's spans leave a file that does not parse", path)
        removed_control_count += count_before - count_after
    if scope == "logic" and removed_control_count > 0:
        raise RejectedError("the model's spans remove a control that must stay")
    if scope != "logic" and removed_control_count <= 0:
        raise RejectedError("the model's spans remove no control")
    return span_editor.build_cuts()


def _apply_line_range(
    installed_app: InstalledApp, span_editor: SpanEditor, line_range: ProposedLineRange
) -> None:
    content = installed_app.source.get(line_range.path, b"")
    is_text = bool(content) and content.decode(errors="ignore").encode() == content
    if not (is_text and installed_app.workspace_spec.is_editable(line_range.path)):
        raise RejectedError(
            "the model's span is not in an editable source file", repr(line_range.path)
        )
    line_offsets = [0, *(line.end() for line in re.finditer(rb"[^\n]*\n|[^\n]+", content))]
    if not line_range.start <= line_range.end < len(line_offsets):
        raise RejectedError(
            "the model's span is outside its file",
            f"{line_range.path}:{line_range.start}-{line_range.end}",
        )
    start, end = line_offsets[line_range.start - 1], line_offsets[line_range.end]
    original_text = content[start:end].decode()
    original_lines = {line.strip() for line in original_text.splitlines()}
    for line in line_range.stub.splitlines():  # An unchanged line reveals nothing.
        if line.strip() not in original_lines and _MASK_HINT_PATTERN.search(line):
            raise RejectedError("the model's stub reveals the mask", repr(line.strip()))
    newline = "\r\n" if "\r\n" in original_text else "\n"
    span_editor.replace_range(
        line_range.path,
        start,
        end,
        "".join(stub_line + newline for stub_line in line_range.stub.splitlines()),
    )


def _count_controls_and_check_syntax(
    path: str, content: bytes, target_controls: controls.ControlNames
) -> tuple[int, bool]:
    """Return the number of `target_controls` in `content`, and whether its code parses."""
    suffix = PurePosixPath(path).suffix
    if suffix in MARKUP_SUFFIXES:
        page = MarkupFile(path, content)
        count = len(controls.find_controls_in_markup(page, target_controls))
        code = CodeFile(path, content, JAVASCRIPT_GRAMMAR, page.inline_scripts)
    elif suffix in GRAMMARS_BY_SUFFIX:
        count, code = 0, CodeFile(path, content, GRAMMARS_BY_SUFFIX[suffix])
    else:
        return len(
            controls.find_controls_in_markup(MarkupFile(path, content), target_controls)
        ), True
    return count + len(
        controls.find_controls_in_code(code, target_controls)
    ), not code.root.has_error
