"""Grade a run's saved patches again, into another directory. No model is called."""

import asyncio
import contextlib
from collections.abc import Generator

from pd_gym.engine import Engine
from pd_gym.episode.result import grade_files
from pd_gym.episode.settings import Settings, StopReason
from pd_gym.errors import UserError
from pd_gym.masking.patch import apply_patch
from pd_gym.rollout import plan
from pd_gym.rollout.attempts import create_ungraded_verdict
from pd_gym.rollout.censoring import load_started_episodes
from pd_gym.rollout.folder import Folder
from pd_gym.spec import serialization
from pd_gym.spec.run import UNFINISHED, Record
from pd_gym.sync_engine import get_default_engine


def regrade_patches(
    source: Folder, target: Folder, reward: str | None, sandbox: str | None, concurrency: int
) -> Generator[Record, None, None]:
    """Yield the graded records that `target` has, then each new record after it is saved."""
    source_plan, records = source.plan(), load_started_episodes(source)
    if source.path.resolve() == target.path.resolve():
        raise UserError(f"--out {target.path} must differ from the source run directory")
    overrides = {name: value for name, value in (("reward", reward), ("sandbox", sandbox)) if value}
    settings = plan.get_settings(source_plan).model_copy(update=overrides).resolve_reward()
    engine = get_default_engine()
    for name in source_plan.apps:
        engine.install_source(name, source_plan.family, settings.sandbox)
    changes = {name: getattr(settings, name) for name in overrides}
    changes |= plan.get_provenance_fields(source_plan.apps)
    with target.open_run(source_plan.model_copy(update=changes)):
        existing_records = {record.key: record for record in target.records()}
        yield from existing_records.values()
        for record in records:
            if record.stop_reason == UNFINISHED:  # It must widen the bounds of the new run too.
                _copy_episode_files(source, target, record)
        coroutines = (
            _regrade_record(engine.async_engine, source, record, settings)
            for record in records
            if record.key not in existing_records and record.stop_reason != UNFINISHED
        )
        with contextlib.closing(
            engine.loop_thread.iterate_completed(coroutines, concurrency)
        ) as results:
            for record in results:
                _copy_episode_files(source, target, record)
                if source_plan.screenshots:
                    target.screenshot_store.copy_screenshots(
                        source.screenshot_store, source.transcript(record).turns
                    )
                target.append_record(record)
                yield record


def _copy_episode_files(source: Folder, target: Folder, record: Record) -> None:
    for suffix in ("jsonl", "diff"):
        if (path := source.get_episode_path(record, suffix)).exists():
            serialization.write_atomically(
                target.get_episode_path(record, suffix), path.read_bytes()
            )


async def _regrade_record(
    engine: Engine, source: Folder, record: Record, settings: Settings
) -> Record:
    stop_reason = StopReason(record.stop_reason)
    if stop_reason is StopReason.FAULT:  # Its patch is not the agent's final one.
        return record
    try:
        grader = await engine.get_grader(record.task, settings.sandbox)
        tree = await asyncio.to_thread(apply_patch, grader.initial_files, source.patch(record))
    except UserError as error:  # The task was withdrawn, or its mask has changed.
        return record.model_copy(update=dict(create_ungraded_verdict(str(error))))
    verdict = await grade_files(grader, tree, record.seed, settings.load_reward(), stop_reason)
    return record.model_copy(update=dict(verdict))
