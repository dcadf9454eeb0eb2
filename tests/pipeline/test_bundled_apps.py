"""Invariants of the bundled apps' masks and statements, on a per-commit sample of apps."""

import random
import re
from pathlib import PurePosixPath

import pytest

from pd_gym.languages.code import get_node_text
from pd_gym.masking import patch, spans
from pd_gym.pipeline.coverage.trace_coverage import TraceCoverage
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.pipeline.craft.statement import render_statement
from pd_gym.runtime.install.installer import install_app
from pd_gym.spec import catalog
from tests import task_sample
from tests.engine_support import create_recorder, open_pooled_session, run_coroutine

from .syntax import has_valid_syntax

pytestmark = pytest.mark.integration

BUNDLED_APP_NAMES = task_sample.list_required_apps()


def test_lineage_mask_unions_have_valid_syntax():
    union_count = 0
    for app in map(catalog.get_app, BUNDLED_APP_NAMES):
        source, rng = install_app(app).source, random.Random(app.name)
        for name in rng.sample(sorted(app.masks), min(len(app.masks), 25)):
            lineage = {trace.name for trace in app.get_lineage(app.masks[name].trace)}
            lineage_masks = [key for key, mask in app.masks.items() if mask.trace in lineage]
            mask_names = sorted(
                {name, *rng.sample(lineage_masks, rng.randint(1, len(lineage_masks)))}
            )
            masked = spans.apply_masks(source, [app.masks[key] for key in mask_names])
            for path, content in patch.compute_changes(source, masked).items():
                is_valid = (
                    content is None
                    or has_valid_syntax(path, content)
                    or not has_valid_syntax(path, source[path])
                )
                assert is_valid, f"{app.name}: {path} under {mask_names}"
            union_count += len(mask_names) > 1
    assert union_count >= 10


def test_statements_contain_no_file_or_function_name():
    checked_count = 0
    for app in map(catalog.get_app, BUNDLED_APP_NAMES):
        project = ParsedProject(install_app(app))
        files = {PurePosixPath(path).name for path in (*project.code_files, *project.markup_files)}
        names = {
            get_node_text(code.get_name_node(function))
            for code in project.code_files.values()
            for function in code.functions
        }
        # A one-word function name is indistinguishable from prose.
        source_names = files | {name for name in names if re.search("[a-z][_A-Z][a-z]", name)}
        rendered_statements = [
            render_statement(app, app.get_lineage(name), [name], "logic") for name in app.traces
        ]
        for text in [*rendered_statements, *(task.statement for task in app.tasks.values())]:
            stages = "\n".join(re.findall(r"^\d+\. \[.*", text, re.M))
            # Quoted page text, such as a control's name, is not a leak.
            unquoted_text = re.sub(r'"[^"]*"|\[[\w-]+=[^]]*\]', "", stages)
            assert stages and not source_names & set(
                re.findall(r"\w+(?:[.-]\w+)*", unquoted_text)
            ), text
            checked_count += 1
    assert checked_count >= 40


@pytest.mark.parametrize(
    ("name", "expected_directories"),
    [("kanban", {"laneway", "static"}), ("teamchat", {"server", "client"})],
)
def test_coverage_includes_server_and_page_code(name, expected_directories):
    app = catalog.get_app(name)
    root = next(trace for trace in app.traces.values() if trace.parent is None)
    trace_coverage = TraceCoverage(create_recorder(install_app(app)))
    trace_coverage.covered_lines[None] = set()

    async def measure_root_trace():
        async with open_pooled_session(install_app(app)) as session:
            await trace_coverage.measure_trace(trace_coverage.create_navigator(session), root)

    run_coroutine(measure_root_trace())
    assert {
        path.partition("/")[0] for path, _ in trace_coverage.get_introduced_lines(root.name)
    } >= expected_directories
