"""A logged finding is reused only if nothing that it depends on has changed."""

import shutil
from pathlib import Path

import pytest

from pd_gym.pipeline.audit.auditor import AuditOptions, Auditor
from pd_gym.pipeline.audit.finding_log import AuditFinding, FindingLog
from pd_gym.replay.guards.selection import list_guard_candidates
from pd_gym.runtime.install.installer import InstalledApp
from pd_gym.sandbox.backend import Runtime
from pd_gym.spec import catalog
from tests.engine_support import create_recorder

RELEASE_0_1_0_LOG = """
{"format":1,"check":"repeat","subject":"a.b","key":"repeat ('a.b', 0) e3b0c44298fc",\
"tried":{"gold":1,"masked":1},"wrong":["it failed"]}
"""


@pytest.fixture
def app(tmp_path):
    return catalog.App(shutil.copytree(catalog.get_app("kanban").directory, tmp_path / "kanban"))


@pytest.fixture
def tasks(app):
    """A task that has guards, and a cumulative task."""
    return [
        next(task for task in app.tasks.values() if list_guard_candidates(app, task)),
        next(task for task in app.tasks.values() if task.kind == "cumulative"),
    ]


def compute_keys(app, tasks, sandbox="bubblewrap", **options):
    """Return the check of each job by its key, without running anything."""
    installed_app = InstalledApp(app, app.manifest, sandbox, Runtime(Path()), {}, {})
    finding_log = FindingLog(app.directory.parent / "findings.jsonl")
    auditor = Auditor(create_recorder(installed_app), finding_log, AuditOptions(**options), 1)
    jobs = [*auditor.create_strengthening_jobs(tasks), *auditor.create_measurement_jobs(tasks)]
    return {job.key: job.check for job in jobs}


def get_invalidated_checks(old_keys, new_keys):
    return {check for key, check in new_keys.items() if key not in old_keys}


def test_keys_are_stable(app, tasks):
    keys = compute_keys(app, tasks)
    assert set(keys.values()) == {"strengthen", "mutant", "rewrite", "leak", "prefixes", "repeat"}
    assert compute_keys(catalog.App(app.directory), tasks) == keys


def test_source_change_invalidates_every_key(app, tasks):
    old_keys = compute_keys(app, tasks)
    (app.directory / "source" / "new_module.py").write_text("LIMIT = 1\n")
    assert old_keys.keys().isdisjoint(compute_keys(app, tasks))


def test_sandbox_change_invalidates_every_key(app, tasks):
    assert compute_keys(app, tasks).keys().isdisjoint(compute_keys(app, tasks, sandbox="docker"))


@pytest.mark.parametrize(
    ("options", "expected_checks"),
    [
        ({"guard_interval": 2}, {"repeat"}),
        ({"mutant_count": 1}, {"strengthen", "mutant", "rewrite", "leak"}),
        ({"repeat_count": 1}, set()),
        ({"replay_prefixes": False}, set()),
    ],
)
def test_option_change_invalidates_dependent_checks(app, tasks, options, expected_checks):
    new_keys = compute_keys(app, tasks, **options)
    assert get_invalidated_checks(compute_keys(app, tasks), new_keys) == expected_checks


def test_task_order_that_moves_guard_replay_invalidates_repeat(app, tasks):
    """--limit and --seed change a task's index, which decides whether its guards are replayed."""
    old_keys = compute_keys(app, tasks, guard_interval=2)
    new_keys = compute_keys(app, tasks[::-1], guard_interval=2)
    assert get_invalidated_checks(old_keys, new_keys) == {"repeat"}


def test_guard_trace_change_invalidates_repeat(app, tasks):
    old_keys = compute_keys(app, tasks[:1])
    guard = app.traces[list_guard_candidates(app, tasks[0])[0]]
    app.traces[guard.name] = guard.model_copy(update={"steps": guard.steps * 2})
    assert get_invalidated_checks(old_keys, compute_keys(app, tasks[:1])) == {"repeat"}


def test_release_0_1_0_log_opens_and_accepts_new_findings(tmp_path):
    log_path = tmp_path / "old.jsonl"
    log_path.write_text(RELEASE_0_1_0_LOG.rstrip())
    FindingLog(log_path).append_finding(AuditFinding(check="leak", subject="add", key="new"))
    old_finding, new_finding = FindingLog(log_path).findings.values()
    assert (old_finding.tried, old_finding.wrong) == ({"gold": 1, "masked": 1}, ("it failed",))
    assert new_finding.key == "new"
