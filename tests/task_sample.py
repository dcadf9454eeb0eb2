"""The sample of bundled tasks that CI audits, seeded by the commit hash.

`python -m tests.task_sample` prints the apps that must be installed before the tests run offline.
"""

import random
import subprocess

from pd_gym.spec import catalog
from pd_gym.spec.task import Task

REQUIRED_APPS = (
    "kanban",
    "teamchat",
    "ihatemoney",
    "django-helpdesk",
    "django-oscar",
    "todomvc",
    "trac",
)
"""The bundled apps that tests run by name."""
SAMPLED_APP_COUNT = 2
MAX_STAGE_COUNT = 10
"""The limit on the total length of the sample's lineages, which bounds the audit's duration."""


def get_commit_hash() -> bytes:
    result = subprocess.run(
        ["git", "rev-parse", "HEAD"], cwd=catalog.DATA_DIRECTORY, capture_output=True
    )
    return result.stdout


def list_bundled_apps() -> list[catalog.App]:
    envs_directory = catalog.DATA_DIRECTORY / "envs"
    return [
        app
        for app in catalog.get_apps().values()
        if app.directory.parent == envs_directory and app.tasks
    ]


def sample_tasks(seed: bytes) -> list[Task]:
    """Sample tasks from a few apps in turn. The first task is exempt from `MAX_STAGE_COUNT`."""
    rng = random.Random(seed)
    sample: list[Task] = []
    for app in rng.sample(list_bundled_apps(), SAMPLED_APP_COUNT) * 2:
        remaining_stage_count = MAX_STAGE_COUNT - sum(len(task.lineage) for task in sample)
        unsampled_tasks = [task for task in app.tasks.values() if task not in sample]
        if candidates := [
            task
            for task in unsampled_tasks
            if len(task.lineage) <= remaining_stage_count or not sample
        ]:
            sample.append(rng.choice(candidates))
    return sample


def list_required_apps() -> list[str]:
    """List the bundled apps that this commit's tests may run."""
    return sorted({*REQUIRED_APPS, *(task.app for task in sample_tasks(get_commit_hash()))})


if __name__ == "__main__":
    print(*list_required_apps())
