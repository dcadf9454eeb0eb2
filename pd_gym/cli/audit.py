"""The `pd-gym audit` command."""

import random
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from pd_gym.cli import options
from pd_gym.errors import UserError

if TYPE_CHECKING:
    from pd_gym.pipeline.audit.summary import AuditSummary

_CHECK_LABELS = {
    "repeat": "wrong verdicts",
    "prefixes": "partial repairs that fail at the wrong stage",
    "mutant": "fresh mutants that pass",
    "rewrite": "rewrites that fail",
    "leak": "leaks",
}


def audit_apps(
    apps: Annotated[list[str] | None, typer.Argument(metavar="APP", help="Default: all.")] = None,
    out: Annotated[Path, typer.Option(file_okay=False, help="For findings and reports.")] = Path(
        "runs/audit"
    ),
    repeats: Annotated[int, typer.Option(min=0, help="Gold and masked gradings per task.")] = 2,
    mutants: Annotated[int, typer.Option(min=0, help="For each mask, in each of two rounds.")] = 3,
    guards_every: Annotated[
        int, typer.Option(min=1, help="Replay guards in 1 gold grading of N.")
    ] = 1,
    prefixes: Annotated[bool, typer.Option(help="Replay partial repairs, as craft did.")] = True,
    limit: Annotated[int | None, typer.Option(min=1, help="Audit a sample of each app.")] = None,
    seed: options.Seed = 0,
    workers: options.Workers = None,
    sandbox: options.SandboxOption = "bubblewrap",
) -> None:
    """Measure wrong verdicts, false passes, false fails and leaks. Rerun to resume.

    It strengthens traces and withdraws the tasks that fail. If over a tenth of an app's tasks
    fail, it withdraws none and exits with 1.
    """
    from pd_gym.cli.progress import show_progress
    from pd_gym.concurrency import get_cpu_count
    from pd_gym.pipeline import app_writer
    from pd_gym.pipeline.audit.auditor import AuditOptions, Auditor
    from pd_gym.pipeline.audit.finding_log import FindingLog
    from pd_gym.pipeline.audit.summary import MAX_WITHDRAWN_FRACTION, summarize_findings
    from pd_gym.pipeline.recorder import TraceRecorder
    from pd_gym.runtime.install.installer import install_app
    from pd_gym.spec import catalog, serialization
    from pd_gym.sync_engine import get_default_engine

    audit_options = AuditOptions(
        repeat_count=repeats,
        mutant_count=mutants,
        replay_prefixes=prefixes,
        guard_interval=guards_every,
    )
    engine, workers = get_default_engine(), workers or 2 * get_cpu_count()
    exceeds_failure_limit = False
    selected_apps = [catalog.get_app(name) for name in apps or catalog.get_apps()]
    for app in selected_apps:
        if apps and not app.task_list.tasks:
            raise UserError(f"{app.name} has no tasks; run pd-gym mine and craft")
    for app in (app for app in selected_apps if app.task_list.tasks):
        tasks, finding_log = app.task_list.tasks, FindingLog(out / f"{app.name}.jsonl")
        if limit and limit < len(tasks):
            tasks = tuple(random.Random(seed).sample(tasks, limit))
        auditor = Auditor(
            TraceRecorder(install_app(app, sandbox), engine.resources),
            finding_log,
            audit_options,
            workers,
        )
        with show_progress(app.name, print_summary=False) as progress:
            findings = engine.run_coroutine(auditor.audit_tasks(progress, tasks, app.is_writable))
        summary = summarize_findings(app.name, tasks, findings)
        serialization.save_model(summary, out / f"{app.name}.json")
        _print_summary(summary)
        if len(summary.failed_tasks) > MAX_WITHDRAWN_FRACTION * len(tasks):
            print(f"  over a tenth of the tasks fail: fix the causes in {out / app.name}.json")
            exceeds_failure_limit = True
        elif app.is_writable:
            withdrawn = {"withdrawn": summary.compute_withdrawn_tasks(app.task_list.withdrawn)}
            app_writer.save_tasks(app, app.task_list.model_copy(update=withdrawn))
    raise typer.Exit(exceeds_failure_limit)


def _print_summary(summary: "AuditSummary") -> None:
    print(f"{summary.app}: {len(summary.failed_tasks)} of {len(summary.tasks)} tasks fail")
    for check, rate in summary.rates.items():
        if check in _CHECK_LABELS:
            print(f"{rate.wrong:6} of {rate.total_count:<6} {_CHECK_LABELS[check]}")
