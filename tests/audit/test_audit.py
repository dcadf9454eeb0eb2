"""Each audit check passes a valid task and detects an injected defect."""

import random
import shutil

import pytest
from typer.testing import CliRunner

from pd_gym.cli import cli
from pd_gym.errors import UserError
from pd_gym.languages.code import CodeFile
from pd_gym.pipeline import app_writer
from pd_gym.pipeline.audit import leaks, summary
from pd_gym.pipeline.audit.edits import apply_edits
from pd_gym.pipeline.audit.mutants import generate_mutants
from pd_gym.pipeline.audit.probe import probe_stage
from pd_gym.pipeline.audit.rewrites import generate_rewrites
from pd_gym.pipeline.audit.strengthen import strengthen_trace
from pd_gym.pipeline.craft.project import ParsedProject
from pd_gym.runtime.install.installer import install_app
from pd_gym.runtime.install.source_copies import SourceCopyDetector
from pd_gym.spec import catalog, serialization
from pd_gym.spec.task import FileCut, Mask, Span, TaskList
from pd_gym.spec.trace import VARIANT_COUNT
from tests.docs.markdown_examples import read_documented_commands
from tests.engine_support import create_recorder, run_coroutine
from tests.pipeline.support import build_installed_app
from tests.replay.pantry import MASKED_LINES, apply_replacements

pytestmark = pytest.mark.integration


@pytest.fixture
def app(pantry_directory, tmp_path, monkeypatch):
    """A writable copy of the pantry app."""
    shutil.copytree(pantry_directory, tmp_path / "apps" / "pantry")
    monkeypatch.setenv("PD_GYM_PATH", str(tmp_path / "apps"))
    return catalog.App(tmp_path / "apps" / "pantry")


def run_audit(app, *options):
    catalog.clear_cache()
    output_directory = app.directory.parents[1] / "out"
    substitutions = {"kanban": app.name, "runs/audit": str(output_directory)}
    arguments = [
        substitutions.get(argument, argument)
        for argument in read_documented_commands("audit.md", "audit")[0]
    ]
    assert app.name in arguments
    result = CliRunner().invoke(cli, [*arguments, *options])
    catalog.clear_cache()
    return (
        result,
        serialization.load_model(summary.AuditSummary, output_directory / "pantry.json"),
        output_directory / "pantry.jsonl",
    )


def test_valid_app_passes_and_rerun_runs_only_missing_jobs(app):
    options = ("--repeats", "1", "--mutants", "1", "--guards-every", "4")
    result, report, log_path = run_audit(app, *options)
    assert result.exit_code == 0 and not report.failed_tasks
    assert report.rates["repeat"].total_count == 8 and report.rates["prefixes"].total_count == 3
    assert report.rates["mutant"].total_count > 0
    complete_log = log_path.read_text()
    log_path.write_text(complete_log[:-20])
    assert run_audit(app, *options)[1] == report
    assert log_path.read_text().count("\n") == complete_log.count("\n") + 1


def test_ineffective_mask_fails_its_task(app, monkeypatch):
    mask = app.masks["tick"]
    span = mask.cuts[0].spans[0].model_copy(update={"stub": MASKED_LINES["tick"] + " "})
    cut = mask.cuts[0].model_copy(update={"spans": (span,)})
    serialization.save_model(
        mask.model_copy(update={"cuts": (cut,)}), app.directory / "masks" / "tick.json"
    )
    tasks = (app.tasks["pantry.add"], app.tasks["pantry.tick"])
    serialization.save_model(TaskList(tasks=tasks), app.directory / "tasks.json")
    options = ("--repeats", "1", "--mutants", "0", "--guards-every", "9")

    result, report, _ = run_audit(app, *options)
    assert result.exit_code == 1 and "over a tenth" in result.output
    assert list(report.failed_tasks) == ["pantry.tick"] and report.rates["repeat"].wrong == 1
    assert len(catalog.tasks(["pantry"])) == 2

    monkeypatch.setattr(summary, "MAX_WITHDRAWN_FRACTION", 0.5)
    assert run_audit(app, *options)[0].exit_code == 0
    assert [task.id for task in catalog.tasks(["pantry"])] == ["pantry.add"]
    with pytest.raises(UserError, match="withdrawn: repeat: the masked app gave pass"):
        catalog.get_task("pantry.tick")


def test_rerun_after_source_change_regrades_task(app):
    task_list = TaskList(tasks=(app.tasks["pantry.add"],))
    serialization.save_model(task_list, app.directory / "tasks.json")
    options = ("--repeats", "1", "--mutants", "0")
    assert run_audit(app, *options)[0].exit_code == 0

    # No mask covers this file, so all traces and masks stay the same.
    (app.directory / "source" / "index.html").write_text("<h1>Broken</h1>")
    result, report, _ = run_audit(app, *options)
    assert result.exit_code == 1
    assert report.failed_tasks["pantry.add"].startswith("repeat: the gold patch gave fail")


def test_surviving_mutant_fails_after_strengthening(app):
    trace = app.traces["tick"]
    steps_without_signals = tuple(step.model_copy(update={"expect": ()}) for step in trace.steps)
    app_writer.save_trace(app, trace.model_copy(update={"steps": steps_without_signals}))
    recorder = create_recorder(install_app(app))
    source = recorder.installed_app.source
    mutant = apply_replacements(source, (MASKED_LINES["tick"], "pass"))

    def probe_variants(tree):
        runs = (
            probe_stage(recorder, app.traces["tick"], tree, variant)
            for variant in range(VARIANT_COUNT)
        )
        return [bool(run_coroutine(run).failure) for run in runs]

    assert not any(probe_variants(mutant))
    assert run_coroutine(strengthen_trace(recorder, "tick", mutant)) >= VARIANT_COUNT
    assert all(probe_variants(mutant)) and not any(probe_variants(source))
    assert catalog.App(app.directory).traces["tick"] == app.traces["tick"]


def test_code_leak_is_detected_in_runtime_and_page(tmp_path, monkeypatch):
    kanban = catalog.get_app("kanban")
    mask = max(kanban.masks.values(), key=lambda mask: mask.lines)
    cut, span = max(
        ((c, s) for c in mask.cuts for s in c.spans), key=lambda p: p[1].end - p[1].start
    )
    code = install_app(kanban).source[cut.file][span.start : span.end].decode()
    detector = leaks.LeakDetector(install_app(kanban))
    assert not list(detector.find_mask_leaks(mask, []))
    assert "the reference's pages" in next(detector.find_mask_leaks(mask, [" ".join(code.split())]))

    shutil.copytree(kanban.directory, tmp_path / "kanban")
    (tmp_path / "kanban" / "support").mkdir()
    (tmp_path / "kanban" / "support" / "old.txt").write_text(code)
    monkeypatch.setattr(SourceCopyDetector, "reject_copies", lambda *_: None)  # As if it missed it.
    detector = leaks.LeakDetector(install_app(catalog.App(tmp_path / "kanban")))
    assert "the runtime" in next(detector.find_mask_leaks(mask, []))


def test_statement_leak_is_detected():
    kanban = catalog.get_app("kanban")
    task = kanban.tasks["kanban.delete-checklist.logic.d1"]
    steps = kanban.traces["delete-checklist"].steps
    notice = max(
        (s.text for step in steps for s in step.get_signals(0) if s.kind == "notice"), key=len
    )
    leaking_task = task.model_copy(update={"statement": f"{task.statement} {notice}"})
    assert not list(leaks.find_statement_leaks(kanban, task))
    assert notice in next(leaks.find_statement_leaks(kanban, leaking_task))


@pytest.mark.parametrize("name", ["kanban", "teamchat", "ihatemoney"])
def test_mutants_and_rewrites_change_code_and_keep_valid_syntax(name):
    app = catalog.get_app(name)
    project = ParsedProject(install_app(app))
    all_lines = {
        (p, n) for p in project.code_files for n in range(1, project.source[p].count(b"\n") + 2)
    }
    kinds = set()
    for mask in random.Random(0).sample(list(app.masks.values()), 12):
        groups = [[edit] for edit in generate_mutants(project, mask, all_lines)[:8]]
        for edits in filter(None, [*groups, generate_rewrites(project, mask, all_lines)]):
            kinds |= {edit.kind for edit in edits}
            tree = apply_edits(project.source, edits)
            assert tree != project.source
            for path in {edit.path for edit in edits} & (
                project.code_files.keys() - project.markup_files.keys()
            ):
                assert not CodeFile(
                    path, tree[path], project.code_files[path].grammar
                ).root.has_error, edits
    assert kinds >= {"not saved", "inverted condition", "constant text", "class names", "wrappers"}


def test_first_mutant_removes_write():
    view_source = (
        "def drop(row):\n    if row.mine:\n        log(1)\n        row.delete()\n    say(2)\n"
    )
    project = ParsedProject(build_installed_app({"views.py": view_source}))
    cut = FileCut(file="views.py", sha256="", spans=(Span(start=0, end=len(view_source)),))
    for trace in ("a", "b", "c"):
        mask = Mask(trace=trace, scope="logic", lines=5, cuts=(cut,))
        first, *others = generate_mutants(project, mask, {("views.py", line) for line in range(6)})
        assert view_source[first.start : first.end] == "row.delete()" and len(others) > 3
