"""Checks grading on tasks that are drawn by seed from the whole corpus.

    python scripts/check_grading.py cost      # the default grade against the lineage alone
    python scripts/check_grading.py guards    # selected guards against all guards
    python scripts/check_grading.py load      # gold patches and a hung server; run it under load

Results are appended to --log, so a run resumes. docs/benchmarks.md has the method.
"""

import argparse
import asyncio
import json
import random
import sys
import time
from collections import Counter
from collections.abc import Awaitable, Callable
from pathlib import Path
from statistics import fmean
from typing import Any

from benchmark import patches

from pd_gym import Engine, Task, list_tasks
from pd_gym.replay.grade import RepairGrader
from pd_gym.spec.serialization import FileTree
from pd_gym.spec.verdict import Reward, Verdict

Row = dict[str, Any]
Check = Callable[[RepairGrader, int], Awaitable[Row]]

MAX_COST_RATIO = 1.5
_HUNG_SERVER_INTERVAL = 50
"""One in this many tasks of `load` is also graded with a server that never responds."""


async def grade_timed(
    grader: RepairGrader, files: FileTree, reward: Reward
) -> tuple[Verdict, float]:
    start_time = time.perf_counter()
    verdict = await grader.grade_submission(files, 0, reward)
    return verdict, time.perf_counter() - start_time


async def measure_cost(grader: RepairGrader, index: int) -> Row:
    rewrite = patches.rewrite_masked_code(grader)
    row: Row = {
        "candidate_count": len(grader.guard_selector.candidates),
        "rewrite_guard_count": len(grader.guard_selector.select_guards(rewrite)),
    }
    rewards = [("lineage", Reward(guards=False)), ("default", Reward())]
    for name, reward in rewards[:: 1 if index % 2 else -1]:
        verdict, row[f"{name}_seconds"] = await grade_timed(grader, grader.gold_files, reward)
        row[f"{name}_outcome"] = verdict.outcome
    return row


def summarize_cost(rows: list[Row]) -> bool:
    means = {
        key: round(fmean(row[key] for row in rows), 2)
        for key in ("lineage_seconds", "default_seconds", "candidate_count", "rewrite_guard_count")
    }
    ratio = means["default_seconds"] / means["lineage_seconds"]
    outcomes = Counter(row[f"{name}_outcome"] for row in rows for name in ("lineage", "default"))
    print(f"means: {means}\nratio: {ratio:.2f}\noutcomes: {dict(outcomes)}")
    return ratio <= MAX_COST_RATIO and outcomes.keys() == {"pass"}


async def compare_guards(grader: RepairGrader, index: int) -> Row:
    """Grade a gold patch with an unrelated breakage, with the selected guards and with all.

    The second grading is skipped where it must agree: if every guard was selected, or if one that
    was selected failed.
    """
    kind, files = await asyncio.to_thread(patches.break_unrelated_code, grader, index)
    if files is None:
        return {"kind": kind, "result": "no patch"}
    selector = grader.guard_selector
    is_subset = len(selector.select_guards(files)) < len(selector.candidates)
    verdict = await grader.grade_submission(files, 0, Reward())
    row = {"kind": kind, "is_subset": is_subset}
    if verdict.outcome != "pass":
        in_guard = any(stage.role == "guard" and stage.result == "fail" for stage in verdict.stages)
        return row | {"result": "guard fails" if in_guard else f"lineage: {verdict.outcome}"}
    if is_subset:
        verdict = await grader.grade_submission(files, 0, Reward(all_guards=True))
    if verdict.outcome != "pass":
        return row | {"result": "DISAGREES", "failure": str(verdict.failure)}
    return row | {"result": "all pass"}


def summarize_guards(rows: list[Row]) -> bool:
    for key in ("app", "kind", "is_subset"):
        for value in sorted({row.get(key) for row in rows}, key=str):
            results = Counter(row["result"] for row in rows if row.get(key) == value)
            print(f"{key}={value}: {dict(results)}")
    return all(row["result"] != "DISAGREES" for row in rows)


async def grade_under_load(grader: RepairGrader, index: int) -> Row:
    verdict, seconds = await grade_timed(grader, grader.gold_files, Reward())
    row = {"outcome": verdict.outcome, "seconds": seconds, "failure": str(verdict.failure or "")}
    if index % _HUNG_SERVER_INTERVAL == 0 and (files := patches.hang_server(grader)):
        verdict, row["hung_seconds"] = await grade_timed(grader, files, Reward())
        row |= {"hung_outcome": verdict.outcome, "hung_failure": str(verdict.failure)}
    return row


def summarize_load(rows: list[Row]) -> bool:
    outcomes = Counter(row["outcome"] for row in rows)
    hung_rows = [row for row in rows if "hung_outcome" in row]
    print(f"gold: {dict(outcomes)}, mean {fmean(row['seconds'] for row in rows):.1f} s")
    print("hung:", [(row["hung_outcome"], round(row["hung_seconds"])) for row in hung_rows])
    return outcomes.keys() == {"pass"} and {row["hung_outcome"] for row in hung_rows} == {"fail"}


CHECKS: dict[str, tuple[Check, Callable[[list[Row]], bool], int]] = {
    "cost": (measure_cost, summarize_cost, 60),
    "guards": (compare_guards, summarize_guards, 150),
    "load": (grade_under_load, summarize_load, 100),
}
"""The check of one task, the summary, and the default number of tasks."""


async def run_checks(check: Check, tasks: dict[int, Task], log_path: Path, workers: int) -> None:
    semaphore = asyncio.Semaphore(workers)

    async def check_task(index: int, task: Task) -> None:
        async with semaphore:
            grader = await engine.get_grader(task)
            row = await engine.loop_thread.await_coroutine(check(grader, index))
        with log_path.open("a") as log:
            print(json.dumps({"index": index, "task": task.id, "app": task.app, **row}), file=log)

    async with Engine(max_gradings=workers) as engine:
        await engine.install_tasks(tasks.values())
        await asyncio.gather(*(check_task(index, task) for index, task in tasks.items()))


def read_rows(log_path: Path) -> list[Row]:
    return [json.loads(line) for line in log_path.read_text().splitlines()]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("check", choices=CHECKS)
    parser.add_argument("--count", type=int, help="the number of tasks")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--apps", nargs="+", default=())
    parser.add_argument("--workers", type=int, default=1, help="concurrent gradings")
    parser.add_argument("--log", type=Path, help="default: runs/grading/CHECK-SEED.jsonl")
    options = parser.parse_args()
    check, summarize_rows, default_count = CHECKS[options.check]
    log_path = options.log or Path(f"runs/grading/{options.check}-{options.seed}.jsonl")
    log_path.parent.mkdir(parents=True, exist_ok=True)
    log_path.touch()
    tasks = list_tasks(options.apps)
    random.Random(options.seed).shuffle(tasks)
    pending_tasks = dict(enumerate(tasks[: options.count or default_count]))
    for row in read_rows(log_path):
        pending_tasks.pop(row["index"], None)
    asyncio.run(run_checks(check, pending_tasks, log_path, options.workers))
    return int(not summarize_rows(read_rows(log_path)))


if __name__ == "__main__":
    sys.exit(main())
