"""The commands that list tasks, print a gold patch and grade one submission."""

import json
import sys
import time
from pathlib import Path
from typing import Annotated

import typer

from pd_gym.cli import options
from pd_gym.cli.settings_options import add_settings_options
from pd_gym.episode.settings import Settings
from pd_gym.errors import UserError


def print_tasks(
    app: options.Apps = None,
    depth: options.Depth = None,
    suite: options.SuiteOption = None,
    kind: options.KindOption = "repair",
    as_json: options.Json = False,
) -> None:
    """List tasks."""
    from pd_gym.spec import catalog

    tasks = catalog.tasks(app or (), options.parse_depth_range(depth), suite, kind)
    width = max(len(task.id) for task in tasks)
    for task in tasks:
        if as_json:
            print(json.dumps({**task.model_dump(exclude={"masks"}), "depth": task.depth}))
        else:
            depth_label = f"depth {task.depth}" if task.depth else ""
            print(f"{task.id:{width}}  {task.kind:10}  {depth_label}".rstrip())


def print_gold_patch(task: options.TaskId, sandbox: options.SandboxOption = "bubblewrap") -> None:
    """Print a task's gold patch. It is a unified diff from the starting files."""
    from pd_gym.masking.patch import create_diff
    from pd_gym.sync_engine import get_default_engine

    grader = get_default_engine().get_grader(task, sandbox)
    text = create_diff(grader.initial_files, grader.gold_files)
    sys.stdout.buffer.write(text.encode(errors="surrogateescape"))


@add_settings_options("reward", "sandbox")
def grade_submission(
    task: options.TaskId,
    gold: Annotated[bool, typer.Option("--gold", help="Grade the gold patch.")] = False,
    masked: Annotated[bool, typer.Option("--masked", help="Grade the starting files.")] = False,
    patch: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A unified diff from the starting files."),
    ] = None,
    seed: options.Seed = 0,
    as_json: options.Json = False,
    *,
    settings: Settings,
) -> None:
    """Grade a submission. The exit status is 0 for pass, 1 for fail and 3 for ungraded."""
    from pd_gym.episode.patch_input import apply_patch_within_limit, read_patch_file
    from pd_gym.sync_engine import get_default_engine

    if gold + masked + (patch is not None) != 1:
        raise UserError("give one of --gold, --masked and --patch FILE")
    engine = get_default_engine()
    reward, grader = settings.load_reward(), engine.get_grader(task, settings.sandbox)
    tree = grader.gold_files if gold else grader.initial_files
    if patch:
        tree = apply_patch_within_limit(tree, read_patch_file(patch, tree))
    start_time = time.monotonic()
    verdict = engine.run_coroutine(grader.grade_submission(tree, seed, reward))
    seconds = round(time.monotonic() - start_time, 3)
    if as_json:
        print(json.dumps({"task": task, **verdict.model_dump(), "seconds": seconds}))
    else:
        names = ("reward", "chain", "workflows", "visual")
        scores = [
            f"{name} {value:g}" for name in names if (value := getattr(verdict, name)) is not None
        ]
        print(verdict.outcome, *scores, f"{seconds} s", sep="  ")
        if failure := verdict.failure:
            step = f", step {failure.step}" if failure.step else ""
            print(f"at {failure.trace or 'the start'}{step}: {failure.reason}")
    raise typer.Exit(options.EXIT_CODE_BY_OUTCOME[verdict.outcome])
