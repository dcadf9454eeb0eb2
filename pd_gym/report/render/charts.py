"""Line charts, with coordinates as fractions of the plot area. The template draws them."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

from pd_gym.report.metrics.statistics import Estimate
from pd_gym.report.render.tables import format_number, format_percent, format_proportion
from pd_gym.report.summary import Summary

Curve = Mapping[str, Estimate]
"""Estimates keyed by depth or by k."""

_MAX_X_LABEL_COUNT = 12


@dataclass(frozen=True)
class ChartPoint:
    x: float
    y: float
    low: float
    high: float
    text: str


@dataclass(frozen=True)
class ChartSeries:
    run: int
    dashed: bool
    points: Sequence[ChartPoint]


@dataclass(frozen=True)
class Chart:
    title: str
    axis: str
    note: str
    x_ticks: Sequence[tuple[float, str]]
    y_ticks: Sequence[tuple[float, str]]
    lines: Sequence[ChartSeries]


def build_charts(runs: Sequence[Summary]) -> list[Chart]:
    """Return the charts that have at least one point."""

    def create_chart(
        title: str,
        axis: str,
        note: str,
        *curves: Callable[[Summary], Curve],
        is_fraction: bool = True,
    ) -> Chart:
        return _build_chart(
            title,
            axis,
            note,
            [[get_curve(run) for get_curve in curves] for run in runs],
            is_fraction,
        )

    interval_note = "Bars are 95% intervals."
    charts = [
        create_chart(
            "Success", "depth", interval_note, lambda r: {d: s.success for d, s in r.depth.items()}
        ),
        create_chart(
            "Chain score",
            "depth",
            interval_note,
            lambda r: {d: s.chain for d, s in r.depth.items()},
        ),
        create_chart(
            "Success on matched lineages",
            "depth",
            "Dashed: the same lineages at depth 1.",
            lambda r: {d: Estimate(p.second) for d, p in r.matched.items()},
            lambda r: {d: Estimate(p.first) for d, p in r.matched.items()},
        ),
        create_chart(
            "pass@k and pass^k",
            "k",
            "Dashed: pass^k.",
            lambda r: {k: s.pass_at_k for k, s in r.k.items() if len(r.k) > 1},
            lambda r: {k: s.pass_all_k for k, s in r.k.items() if len(r.k) > 1},
        ),
        create_chart(
            "Steps for each target",
            "depth",
            "Over the graded episodes.",
            lambda r: {d: Estimate(c.steps) for d, c in r.conduct.items()},
            is_fraction=False,
        ),
        create_chart(
            "Masked code restored",
            "depth",
            "Dashed: checked after the last edit.",
            lambda r: {d: Estimate(c.restored) for d, c in r.conduct.items()},
            lambda r: {d: Estimate(c.checked) for d, c in r.conduct.items()},
        ),
    ]
    are_all_repairs = all(run.family == "repair" for run in runs)
    return [chart for chart in charts if chart.lines and (are_all_repairs or chart.axis != "depth")]


def _build_chart(
    title: str, axis: str, note: str, runs: list[list[Curve]], is_fraction: bool
) -> Chart:
    """Lay out one chart. A run's second curve is dashed; runs are offset to separate their bars."""
    curves = [curve for run_index in runs for curve in run_index]
    names = sorted({name for curve in curves for name in curve}, key=int)
    x_positions = {name: (index + 0.5) / len(names) for index, name in enumerate(names)}
    max_mean = max(
        (estimate.mean or 0 for curve in curves for estimate in curve.values()), default=0
    )
    y_maximum = 1 if is_fraction else _compute_axis_maximum(max_mean)
    format_value = format_percent if is_fraction else format_number
    lines = []
    for run_index, run_curves in enumerate(runs):
        x_offset = (run_index - (len(runs) - 1) / 2) * min(
            0.015, 0.5 / len(runs) / max(len(names), 1)
        )
        for index, curve in enumerate(run_curves):
            points = [
                ChartPoint(
                    x=x_positions[name] + x_offset,
                    y=estimate.mean / y_maximum,
                    low=(estimate.mean if estimate.low is None else estimate.low) / y_maximum,
                    high=(estimate.mean if estimate.high is None else estimate.high) / y_maximum,
                    text=f"{axis} {name}: "
                    + (format_proportion(estimate) if is_fraction else format_value(estimate.mean)),
                )
                for name, estimate in curve.items()
                if estimate.mean is not None
            ]
            if points:
                lines.append(ChartSeries(run_index, index > 0, points))
    tick_names = names[:: math.ceil(len(names) / _MAX_X_LABEL_COUNT) or 1]
    y_ticks = [(index / 4, format_value(y_maximum * index / 4)) for index in range(5)]
    return Chart(
        title, axis, note, [(x_positions[name], name) for name in tick_names], y_ticks, lines
    )


def _compute_axis_maximum(value: float) -> float:
    """Return the smallest axis maximum of four round steps that is at least `value`."""
    unit = 10.0 ** math.floor(math.log10(max(value, 4) / 4))
    return next(4 * step * unit for step in (1, 2, 3, 5, 10) if 4 * step * unit >= value)
