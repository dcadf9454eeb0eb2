"""The audit, on a sample of the shipped tasks."""

import time

import pytest

from pd_gym.pipeline.audit.auditor import AuditOptions, Auditor
from pd_gym.pipeline.audit.finding_log import FindingLog
from pd_gym.pipeline.audit.summary import summarize_findings
from pd_gym.pipeline.progress import ProgressTracker
from pd_gym.runtime.install.installer import install_app
from pd_gym.spec import catalog
from tests import task_sample
from tests.engine_support import create_recorder, run_coroutine

GUARD_COUNT = 2


def test_sample_depends_on_seed_and_covers_every_app_and_depth():
    samples = [task_sample.sample_tasks(b"%d" % number) for number in range(200)]
    assert (
        samples[0] == task_sample.sample_tasks(b"0")
        and len({tuple(tasks) for tasks in samples}) > 190
    )
    sampled_tasks = [task for tasks in samples for task in tasks]
    assert {task.app for task in sampled_tasks} == {
        app.name for app in task_sample.list_bundled_apps()
    }
    assert {task.depth for task in sampled_tasks} >= set(range(1, 9))


@pytest.mark.integration
def test_sampled_tasks_pass_audit(tmp_path, monkeypatch, request):
    request.addfinalizer(time.tzset)
    monkeypatch.setenv("TZ", "UTC")  # The audit changes it.
    sampled_tasks = task_sample.sample_tasks(task_sample.get_commit_hash())
    for name in dict.fromkeys(task.app for task in sampled_tasks):
        tasks = [task for task in sampled_tasks if task.app == name]
        # The audit replays all of an app's traces, so it gets the lineages and a few guards.
        app = catalog.App(catalog.get_app(name).directory)
        stages = {stage for task in tasks for stage in task.lineage}
        guard_names = [
            trace_name
            for trace_name, trace in app.traces.items()
            if trace.parent in stages and trace_name not in stages
        ]
        app.traces = {
            trace_name: trace
            for trace_name, trace in app.traces.items()
            if trace_name in {*stages, *guard_names[:GUARD_COUNT]}
        }
        finding_log, options = (
            FindingLog(tmp_path / f"{name}.jsonl"),
            AuditOptions(repeat_count=1, mutant_count=0),
        )
        auditor = Auditor(create_recorder(install_app(app)), finding_log, options, worker_count=2)
        summary = summarize_findings(
            name,
            tasks,
            run_coroutine(auditor.audit_tasks(ProgressTracker(), tasks, strengthen_traces=False)),
        )
        assert summary.failed_tasks == {}
        assert summary.rates["repeat"].tried == {
            "gold with guards": len(tasks),
            "masked": len(tasks),
        }
