"""Composition of tasks: one for each mask, and one for all the masks of its lineage."""

import functools
from collections.abc import Iterator

from pd_gym.errors import AppError, CrashError
from pd_gym.masking import spans
from pd_gym.pipeline.craft.statement import render_statement
from pd_gym.pipeline.recorder import RejectedError, TraceRecorder
from pd_gym.replay.grade import get_ignored_phrases
from pd_gym.replay.navigator import TraceNavigator
from pd_gym.spec.catalog import App
from pd_gym.spec.task import Task
from pd_gym.spec.trace import VARIANT_COUNT


def compose_tasks(app: App) -> Iterator[Task]:
    """Yield all tasks. An ancestor falls back to its `logic` mask; with no mask it is a bridge."""
    for name, mask in app.masks.items():
        lineage = app.get_lineage(mask.trace)
        scopes = dict.fromkeys((mask.scope, "logic"))
        candidate_names = ([f"{trace.name}.{scope}" for scope in scopes] for trace in lineage)
        lineage_masks = [
            existing[0]
            for names in candidate_names
            if (existing := [n for n in names if n in app.masks])
        ]
        for names in dict.fromkeys([(name,), tuple(lineage_masks)]):
            targets = tuple(app.masks[mask_name].trace for mask_name in names)
            yield Task(
                id=f"{app.name}.{name}.d{len(names)}",
                app=app.name,
                kind="atomic" if len(names) == 1 else "cumulative",
                scope=mask.scope,
                lineage=tuple(trace.name for trace in lineage),
                targets=targets,
                masks=names,
                statement=render_statement(app, lineage, targets, mask.scope),
            )


async def check_prefixes(recorder: TraceRecorder, task: Task) -> None:
    """Raise `RejectedError` unless `task` fails at target k + 1 with the first k masks undone.

    Each replay starts at the previous target, from the intact app's checkpoint: the earlier stages
    have just passed with more masks applied.
    """
    installed_app, variant = recorder.installed_app, len(task.id) % VARIANT_COUNT
    masks = installed_app.app.get_masks(task)
    select_ignored_phrases = functools.partial(get_ignored_phrases, masks)
    try:
        async with recorder.open_session() as session:
            for restored_count, target in enumerate(task.targets):
                tree = spans.apply_masks(installed_app.source, masks[restored_count:])
                start_index = (
                    task.lineage.index(task.targets[restored_count - 1]) if restored_count else 0
                )
                navigator = recorder.create_modified_navigator(
                    session, tree, variant, select_ignored_phrases
                )
                for name in task.lineage[start_index:]:
                    if failure := await navigator.run_trace(name):
                        break
                if not failure or failure.trace != target:
                    failure = await TraceNavigator(
                        session, tree, variant, get_ignored_phrases=select_ignored_phrases
                    ).run_trace(target)
                if not failure:
                    raise RejectedError("a stage passes before it is restored", target)
                if failure.trace != target:
                    raise RejectedError(
                        "the masks do not compose", f"{failure.trace}, {failure.reason}"
                    )
    except (AppError, CrashError) as error:
        raise RejectedError("the masks do not compose", error) from None
