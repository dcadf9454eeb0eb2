"""Mask proposals from a model, which is shown a trace and the code that the trace covers."""

from collections import Counter
from collections.abc import Set
from pathlib import Path
from typing import Annotated

from pd_gym.episode.tools.definitions import ToolArguments
from pd_gym.pipeline.coverage.trace_coverage import TraceCoverage
from pd_gym.pipeline.craft import controls
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.pipeline.craft.proposals import ProposedLineRange, build_cuts_from_ranges
from pd_gym.pipeline.model_client import (
    ModelClient,
    build_inline_array_schema,
    format_steps,
    render_prompt,
)
from pd_gym.spec import task
from pd_gym.spec.coverage import SourceLine
from pd_gym.spec.trace import Trace

_PROMPT_PATH = Path(__file__).with_name("prompts") / "spans.txt"
_CONTEXT_LINE_COUNT = 25
"""The number of lines of a long file that are listed on each side of a focus line."""


class CutCall(ToolArguments):
    """Remove ranges of lines from the app's files."""

    tool_name = "cut"

    spans: Annotated[list[ProposedLineRange], build_inline_array_schema(ProposedLineRange)]


class ModelProposer:
    def __init__(
        self, model_client: ModelClient, project: ParsedProject, trace_coverage: TraceCoverage
    ) -> None:
        self._model_client = model_client
        self._project = project
        self._trace_coverage = trace_coverage

    async def __call__(self, trace: Trace, scope: task.Scope) -> tuple[task.FileCut, ...]:
        coverage, app = self._trace_coverage, self._trace_coverage.app
        ancestors, ancestor_lines = (
            app.get_lineage(trace.parent),
            coverage.get_lineage_lines(trace.parent),
        )
        target_controls = controls.collect_control_names([trace]) - controls.collect_control_names(
            ancestors
        )
        introduced_lines = coverage.get_introduced_lines(trace.name)
        focus_lines = (
            introduced_lines or coverage.covered_lines[trace.name]
        ) | self._find_control_lines(target_controls)
        paths = [path for path, _ in Counter(path for path, _ in sorted(focus_lines)).most_common()]
        listings = {
            path: self._format_listing(path, focus_lines, introduced_lines, ancestor_lines)
            for path in paths
        }
        prompt = render_prompt(
            _PROMPT_PATH,
            manifest=app.manifest,
            ancestors=ancestors,
            trace=trace,
            steps=format_steps(trace.steps),
            listings=self._model_client.select_texts_within_limit(listings),
            scope=scope,
        )
        cut_call = await self._model_client.request_tool_call(prompt, CutCall)
        installed_app = coverage.recorder.installed_app
        return build_cuts_from_ranges(
            installed_app,
            cut_call.spans,
            coverage.covered_lines[trace.name],
            scope,
            target_controls,
        )

    def _find_control_lines(self, target_controls: controls.ControlNames) -> set[SourceLine]:
        nodes_by_file = [
            (path, controls.find_controls_in_code(code, target_controls))
            for path, code in self._project.code_files.items()
        ]
        nodes_by_file += [
            (path, controls.find_controls_in_markup(page, target_controls))
            for path, page in self._project.markup_files.items()
        ]
        return {(path, node.start_point[0] + 1) for path, nodes in nodes_by_file for node in nodes}

    def _format_listing(
        self,
        path: str,
        focus_lines: Set[SourceLine],
        introduced_lines: Set[SourceLine],
        ancestor_lines: Set[SourceLine],
    ) -> str:
        text = self._project.source[path].decode(errors="replace")
        lines = text.removesuffix("\n").split("\n")
        focus_numbers = {1, *(number for file, number in focus_lines if file == path)}
        context_numbers = {
            line_number
            for focus_number in focus_numbers
            for line_number in range(
                focus_number - _CONTEXT_LINE_COUNT, focus_number + _CONTEXT_LINE_COUNT + 1
            )
        }
        is_short_file = len(text) < self._model_client.max_source_characters // 8
        rows = []
        for line_number, line in enumerate(lines, 1):
            if is_short_file or line_number in context_numbers:
                key = (path, line_number)
                marker = "+" if key in introduced_lines else "=" if key in ancestor_lines else " "
                rows.append(f"{line_number:4} {marker} {line}")
        return "\n".join(rows)
