"""`pd-gym report` and `pd-gym export`"""

import dataclasses
import json
from pathlib import Path
from typing import Annotated

import typer

from pd_gym.cli import options

_OUT_HELP = "The HTML file. Default: report.html in DIR, or comparison.html in the last of several."
_SAMPLE_HELP = "Transcripts of each run to read for the behavior statistics."
_TRAJECTORIES_HELP = "Episodes of each run in the page's viewer."
_TRAINED_ON_HELP = "A run that the model was trained on. Warns of overlap. May be repeated."
_SUITE_HELP = "A suite's name or TOML file. Default, without --app: train, and your own apps."
_MIN_REWARD_HELP = "Export episodes with this reward or more. Default: those that passed."
_PRIVILEGED_HELP = "Also export episodes of a policy that read the answers, such as the oracle."


def report_runs(
    directories: Annotated[list[Path], typer.Argument(metavar="DIR", help="Run directories.")],
    out: Annotated[Path | None, typer.Option(metavar="FILE", help=_OUT_HELP)] = None,
    sample: Annotated[int, typer.Option(min=0, help=_SAMPLE_HELP)] = 200,
    trajectories: Annotated[int, typer.Option(min=0, help=_TRAJECTORIES_HELP)] = 40,
    trained_on: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help=_TRAINED_ON_HELP)
    ] = None,
    as_json: options.Json = False,
) -> None:
    """Print runs' scores, and write a page of charts and trajectories.

    Each run after the first is compared with the first. With --json, only --out writes a page.
    """
    from pd_gym.cli import run_output
    from pd_gym.report import output
    from pd_gym.report.render import page, tables
    from pd_gym.report.summary import Comparison, LoadedRun, Summary

    runs = [LoadedRun.from_directory(directory) for directory in directories]
    comparisons = [Comparison.from_runs(runs[0], run) for run in runs[1:]]
    training_runs = [LoadedRun.from_directory(directory) for directory in trained_on or ()]
    summaries = [Summary.from_run(run, sample, training_runs) for run in runs]
    if not as_json:
        out = out or directories[-1] / ("comparison.html" if comparisons else "report.html")
    if out:
        output.write_output_file(
            out, [page.render_page(runs, summaries, comparisons, trajectories)]
        )
    if as_json:
        for fields in [*map(dataclasses.asdict, summaries), *map(dataclasses.asdict, comparisons)]:
            print(json.dumps(fields))
        return
    for summary in summaries:
        print(f"{summary.run}: {summary.policy}", *tables.build_remarks(summary), "", sep="\n")
        run_output.print_tables(*tables.build_run_tables(summary))
    run_output.print_tables(*map(tables.build_comparison_table, comparisons))
    print(f"Brackets hold 95% intervals, clustered by lineage. The page is {out}.")


def export_run(
    directory: Annotated[Path, typer.Argument(metavar="DIR", help="A run directory.")],
    format_name: Annotated[str, typer.Option("--format", help="trl, openai or preference.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A JSON Lines file.")],
    min_reward: Annotated[float | None, typer.Option(help=_MIN_REWARD_HELP)] = None,
    app: options.Apps = None,
    depth: options.Depth = None,
    suite: Annotated[str | None, typer.Option(help=_SUITE_HELP)] = None,
    privileged: Annotated[bool, typer.Option("--privileged", help=_PRIVILEGED_HELP)] = False,
) -> None:
    """Write a run's episodes as a dataset for fine-tuning.

    Tasks are exported by `pd-gym harbor`.
    """
    from pd_gym.export.dataset import DatasetExporter, ExportFilter
    from pd_gym.report.summary import LoadedRun

    run = LoadedRun.from_directory(directory)
    export_filter = ExportFilter(
        min_reward, options.parse_depth_range(depth), include_privileged=privileged
    )
    exporter = DatasetExporter(run, export_filter.restrict_tasks(app or (), suite, run.plan.family))
    exporter.write_dataset(format_name, out)
    print(f"Wrote {exporter.row_count} rows to {out}.")
    if exporter.skip_counts:
        print(f"Left out: {exporter.skip_summary}.")
