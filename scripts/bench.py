"""Measures pd_gym beside BrowserGym and Playwright, and exits with 1 if a target is missed.

    python scripts/bench.py --set-up      # needs the network, once
    python scripts/bench.py --json FILE   # on an idle machine
    python scripts/bench.py --quick       # three apps, and only the rows with targets

docs/benchmarks.md has the method.
"""

import argparse
import contextlib
import json
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchmark import cases, comparison, concurrent_episodes, interfaces, scaling, tables
from benchmark.baseline_server import BaselineServer
from benchmark.browsergym_peer import BrowserGymClient
from playwright.sync_api import sync_playwright
from tokenizers import Tokenizer
from uv import find_uv_bin

from pd_gym.runtime.install.installer import install_app
from pd_gym.spec import catalog

QUICK_DEFAULTS = {
    "apps": ["kanban", "teamchat", "django-todo"],
    "rows": [name for name, target in tables.TARGET_SPEEDUPS.items() if target],
    "parts": ["versus"],
    "cases": 1,
    "rounds": 1,
    "leaves": 2,
}
BENCHMARK_PARTS = ("versus", "scaling", "interfaces", "crowd")
BROWSERGYM_REQUIREMENT = "browsergym-core==0.14.3"
TOKENIZER_NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"


def install_dependencies(options: argparse.Namespace) -> None:
    for name in options.apps:
        install_app(catalog.get_app(name))
    venv = options.output_directory / "browsergym"
    if not (options.output_directory / "tokenizer.json").exists():
        uv = [find_uv_bin(), "--quiet", "--system-certs"]
        subprocess.run([*uv, "venv", "--clear", "--python", sys.executable, venv], check=True)
        install_arguments = [
            "pip",
            "install",
            "--compile-bytecode",
            "--python",
            venv,
            BROWSERGYM_REQUIREMENT,
        ]
        subprocess.run([*uv, *install_arguments], check=True)
        Tokenizer.from_pretrained(TOKENIZER_NAME).save(
            str(options.output_directory / "tokenizer.json")
        )


def draw_cases(
    builder: cases.CaseBuilder, options: argparse.Namespace
) -> tuple[list[cases.BenchmarkCase], tables.BenchmarkRow]:
    """Return each stratum's first task that Playwright can replay, and a row on the draw."""
    app, drawn_cases, unplayable_ids = builder.installed_app.app, [], []
    needs_mistake = "grade_fail" in options.rows
    leaf_count = options.leaves if comparison.ESTIMATED_ROWS & {*options.rows} else 0
    for stratum in cases.sample_strata(app, options.cases, options.seed, options.actions):
        for task in stratum:
            if case := builder.build_case(task, leaf_count, needs_mistake):
                drawn_cases.append(case)
                break
            print(f"bench: Playwright cannot replay {task.id}", file=sys.stderr)
            unplayable_ids.append(task.id)
    return drawn_cases, {
        "app": app.name,
        "tasks": " ".join(case.task.id for case in drawn_cases),
        "depths": " ".join(str(case.task.depth) for case in drawn_cases),
        "guard actions": sum(case.guard_action_count for case in drawn_cases),
        "timed guard actions": sum(len(t) for case in drawn_cases for t in case.guard_tests),
        "unplayable leaves": sum(case.unplayable_leaf_count for case in drawn_cases),
        "no mistake": sum(not case.mistake for case in drawn_cases) if needs_mistake else None,
        "unplayable tasks": len(unplayable_ids),
        "unplayable task ids": " ".join(unplayable_ids),
    }


def compare_with_baselines(
    options: argparse.Namespace,
) -> tuple[tables.MeasurementsByApp, list[tables.BenchmarkRow]]:
    sides, draw_rows, rows = {}, [], set(options.rows)
    gym = BrowserGymClient(options.output_directory / "browsergym/bin/python")
    with sync_playwright() as playwright, contextlib.closing(gym):
        for name in options.apps:
            print(f"bench: {name}", file=sys.stderr)
            installed_app = install_app(catalog.get_app(name))
            with contextlib.closing(BaselineServer(installed_app)) as server:
                cache_directory = options.output_directory / "cases" / name
                builder = cases.CaseBuilder(playwright, installed_app, server, cache_directory)
                drawn_cases, draw_row = draw_cases(builder, options)
                draw_rows.append(draw_row)
                if drawn_cases:
                    baseline_runner = comparison.BaselineRunner(playwright, installed_app, server)
                    sides[name] = (
                        comparison.measure_pd_gym(installed_app, drawn_cases, options.rounds, rows),
                        baseline_runner.measure_cases(drawn_cases, rows, gym),
                    )
    return sides, draw_rows


def run_benchmarks(
    options: argparse.Namespace,
) -> Iterator[tuple[str, Sequence[tables.BenchmarkRow]]]:
    app = catalog.get_app(scaling.APP_NAME)
    small_task = min(
        app.tasks.values(),
        key=lambda task: (task.depth != 2, cases.count_replay_actions(app, task)),
    )
    if "versus" in options.parts:
        tokenizer = Tokenizer.from_file(str(options.output_directory / "tokenizer.json"))
        sides, draw_rows = compare_with_baselines(options)
        yield "draw", draw_rows
        yield "rows", [*tables.build_summary_rows(sides, options.rows)]
        yield "spread", [*tables.build_percentile_rows(sides, options.rows)]
        if comparison.EPISODE_ROWS & {*options.rows}:
            token_rows = tables.build_token_rows(sides, lambda text: len(tokenizer.encode(text)))
            yield "tokens", [*token_rows]
        yield "mishaps", [*tables.build_baseline_error_rows(sides)]
    if "scaling" in options.parts:
        yield "depths", [*scaling.measure_depth_scaling(options.rounds)]
        yield "sizes", [*scaling.measure_size_scaling(small_task.id, options.rounds)]
    if "interfaces" in options.parts:
        yield "interfaces", [*interfaces.measure_interface_overheads(small_task, options.rounds)]
    if "crowd" in options.parts:
        yield (
            "crowd",
            [concurrent_episodes.measure_concurrent_episodes([*app.tasks.values()], options.live)],
        )


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--set-up", action="store_true", help="only install the apps, BrowserGym and a tokenizer")
    add("--quick", action="store_true", help="default to a run of about 3 minutes")
    add("--json", type=Path, help="output file for the summary rows")
    add(
        "--folder",
        dest="output_directory",
        type=Path,
        default=Path("runs/bench"),
        help="directory for installs, cached tests and tables",
    )
    add("--apps", nargs="+", default=[*catalog.get_apps()], help="default: all")
    add("--parts", nargs="+", choices=BENCHMARK_PARTS, help="default: all, or versus with --rows")
    add("--rows", nargs="+", choices=tables.TARGET_SPEEDUPS, help="rows of versus; default: all")
    add("--cases", type=int, default=3, help="tasks per app")
    add("--rounds", type=int, default=2, help="pd_gym's runs per task")
    add("--seed", type=int, default=0, help="random seed of the task sample")
    add("--leaves", type=int, default=3, help="guard leaves per task that Playwright replays")
    add("--actions", type=int, help="only draw tasks of at most this many actions, with guards")
    add("--live", type=int, default=64, help="concurrent episodes of the crowd part")
    if parser.parse_args().quick:
        parser.set_defaults(**QUICK_DEFAULTS)
    options = parser.parse_args()
    options.parts = options.parts or (["versus"] if options.rows else BENCHMARK_PARTS)
    options.rows = options.rows or [*tables.TARGET_SPEEDUPS]
    return options


def main() -> int:
    options = parse_options()
    options.output_directory.mkdir(parents=True, exist_ok=True)
    install_dependencies(options)
    if options.set_up:
        return 0
    tables_by_name = {}
    for name, rows in run_benchmarks(options):
        tables_by_name[name] = rows
        table = tables.format_markdown_table(rows) if rows else "no samples"
        print(f"\n## {name}\n\n{table}", flush=True)
        (options.output_directory / f"{name}.json").write_text(json.dumps(rows, indent=1))
    if options.json:
        keys = ("name", "ours", "baseline", "ratio")
        rows = [{key: row[key] for key in keys} for row in tables_by_name.get("rows", ())]
        options.json.write_text(json.dumps(rows, indent=1))
    missed = tables.find_missed_targets(tables_by_name)
    print(f"\nmissed: {', '.join(missed) or 'nothing'}")
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main())
