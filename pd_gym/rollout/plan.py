"""Conversion between a user's options and a `Plan`, which can be stored and compared."""

import platform
from collections.abc import Iterable, Sequence
from importlib import metadata
from typing import Any

from pd_gym.curriculum import teacher
from pd_gym.curriculum.order import shuffle_across_depths
from pd_gym.engine import get_system_prompt, get_tool_schemas
from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError
from pd_gym.runtime.install.digest import compute_source_digest
from pd_gym.spec import catalog, serialization
from pd_gym.spec.run import AgentConfig, Plan
from pd_gym.spec.task import Task


def build_plan(
    agent: AgentConfig,
    settings: Settings,
    tasks: Sequence[Task],
    samples: int,
    seed: int,
    limit: int | None,
    curriculum: str | None,
) -> Plan:
    family, *other_families = sorted({task.family for task in tasks}) or ["repair"]
    if other_families:
        raise UserError(f"a run needs tasks of one family, not {family} and {other_families[0]}")
    ordered_tasks = shuffle_across_depths(tasks, seed)[: None if curriculum else limit]
    curriculum_config = (
        teacher.Teacher(curriculum, ordered_tasks).curriculum if curriculum else None
    )
    fields = {
        "agent": agent.model_copy(update={"prompt": agent.prompt or get_system_prompt(family)}),
        "family": family,
        "tools": get_tool_schemas(family, settings),
        **dict(settings.resolve_reward()),
        "seed": seed,
        "samples": samples,
        "curriculum": curriculum_config,
        "tasks": [task.id for task in ordered_tasks],
        "groups": limit if curriculum and limit else len(ordered_tasks),
        **get_provenance_fields(task.app for task in ordered_tasks),
    }
    return serialization.build_model(Plan, fields)


def get_settings(plan: Plan) -> Settings:
    """Return the settings that `build_plan` stored. A field that is not stored has its default."""
    values = {name: getattr(plan, name) for name in Settings.model_fields}
    return Settings(**{name: value for name, value in values.items() if value is not None})


def get_provenance_fields(source_names: Iterable[str]) -> dict[str, Any]:
    """Return the fields of `Plan` that identify the apps and the packages on this machine."""
    sources = [catalog.get_task_source(name) for name in sorted(set(source_names))]
    apps = [source for source in sources if isinstance(source, catalog.App)]
    package_versions = {name: metadata.version(name) for name in ("pd-gym", "ray")}
    return {
        "apps": {source.name: source.digest for source in sources},
        "sources": {app.name: compute_source_digest(app) for app in apps},
        "versions": {**package_versions, "python": platform.python_version()},
    }
