"""The documented properties of the bundled suites. scripts/corpus.py writes the derived ones."""

from collections import Counter

import pytest

from pd_gym.runtime.install.digest import compute_source_digest
from pd_gym.spec import catalog
from pd_gym.spec.coverage import compute_route_digest
from pd_gym.spec.task import SCOPES


@pytest.fixture(autouse=True)
def hide_user_apps(monkeypatch):
    monkeypatch.delenv("PD_GYM_PATH", raising=False)


def test_train_and_test_divide_the_apps_and_each_has_both_origins_and_every_depth():
    train, test = (catalog.tasks(suite=name) for name in ("train", "test"))
    assert not {task.app for task in train} & {task.app for task in test}
    assert {*train, *test} == set(catalog.tasks())
    for tasks in (train, test):
        assert {task.depth for task in tasks} >= set(range(1, 9))
        apps = map(catalog.get_app, {task.app for task in tasks})
        assert {app.manifest.is_third_party for app in apps} == {True, False}


def test_depth_300_fills_its_quota_from_every_app_and_both_scopes():
    tasks = catalog.tasks(suite="depth-300")
    depths = Counter(task.depth for task in tasks)
    quota = Counter(dict(enumerate([50, 45, 45, 40, 35, 30, 30, 25], 1)))
    assert depths == quota
    assert {task.app for task in tasks} == {task.app for task in catalog.tasks()}
    assert len({(task.depth, task.scope) for task in tasks}) == len(depths) * len(SCOPES)


def test_task_data_stays_under_25_mb():
    files = (path for path in (catalog.DATA_DIRECTORY / "envs").rglob("*") if path.is_file())
    assert sum(path.stat().st_size for path in files) < 25_000_000


def test_every_bundled_trace_has_current_coverage():
    for app in catalog.get_apps().values():
        assert app.coverage.source_digest == compute_source_digest(app), app.name
        expected = {name: compute_route_digest(trace) for name, trace in app.traces.items()}
        assert {e.trace: e.route_digest for e in app.coverage.traces if e.trace} == expected
