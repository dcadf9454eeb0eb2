"""A three-stage app with fast episodes, and helpers for its tasks."""

from collections.abc import Iterator
from pathlib import Path

import pytest

from pd_gym.policies.baselines.oracle import generate_edit_calls
from pd_gym.spec import catalog
from pd_gym.spec.task import Task
from tests.engine_support import get_grader

APPS_DIRECTORY = Path(__file__).parent / "apps"


@pytest.fixture
def lamps(monkeypatch: pytest.MonkeyPatch) -> list[Task]:
    """The app's tasks, at depths 1 to 3."""
    monkeypatch.setenv("PD_GYM_PATH", str(APPS_DIRECTORY))
    return catalog.tasks(["lamps"])


def generate_gold_actions(task: Task) -> Iterator[dict]:
    grader = get_grader(task)
    return generate_edit_calls(grader.initial_files, grader.gold_files)
