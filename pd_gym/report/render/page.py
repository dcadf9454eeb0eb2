"""The report as one self-contained HTML file."""

from collections.abc import Sequence
from pathlib import Path

import jinja2

from pd_gym.report.metrics.groups import sample_records
from pd_gym.report.render import tables
from pd_gym.report.render.charts import build_charts
from pd_gym.report.render.trajectory import build_trajectory
from pd_gym.report.summary import Comparison, LoadedRun, Summary

_TEMPLATE_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
# An escaped lone surrogate would bypass the replacement in `write_output_file`.
_TEMPLATE_ENVIRONMENT.policies["json.dumps_kwargs"] = {"ensure_ascii": False}


def render_page(
    runs: Sequence[LoadedRun],
    summaries: Sequence[Summary],
    comparisons: Sequence[Comparison],
    max_trajectory_count: int,
) -> str:
    """Return the HTML page, with at most `max_trajectory_count` episodes of each run."""
    episodes = [
        {
            "run": run_index,
            **build_trajectory(
                record, run.directory.transcript(record), run.directory.screenshot_store
            ),
        }
        for run_index, run in enumerate(runs)
        for record in sorted(
            sample_records(
                run.records, lambda record: (record.depth, record.outcome), max_trajectory_count
            ),
            key=lambda record: (record.depth, record.task, record.key),
        )
    ]
    return _TEMPLATE_ENVIRONMENT.get_template("page.html.jinja").render(
        runs=summaries,
        comparisons=comparisons,
        charts=build_charts(summaries),
        episodes=episodes,
        tables=tables,
    )
