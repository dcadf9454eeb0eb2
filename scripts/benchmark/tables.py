"""Builds tables from samples, and finds the missed targets."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from statistics import fmean, geometric_mean

from benchmark.comparison import ESTIMATED_ROWS, BenchmarkMeasurements
from benchmark.timing import TimingSamples

BenchmarkRow = Mapping[str, object]
MeasurementsByApp = Mapping[str, tuple[BenchmarkMeasurements, BenchmarkMeasurements]]
"""The measurements of pd_gym and of the baselines, by app name."""

TARGET_SPEEDUPS = {
    "step": 8,
    "step_screenshot": 3,
    "reset": 5,
    "grade_pass": 3,
    "grade_default": 10,
    "grade_all_guards": None,
    "grade_pass_published": 10,
    "grade_fail": 10,
    "edit": 2,
    "episodes_per_cpu": 3,
}
MAX_EPISODE_MEMORY_MB = 200


def _compute_speedup(
    name: str, pair: tuple[BenchmarkMeasurements, BenchmarkMeasurements]
) -> tuple[float, float, float]:
    ours, baseline = (side.samples.get_percentile(name) for side in pair)
    return ours, baseline, ours / baseline if name == "episodes_per_cpu" else baseline / ours


def _has_samples(name: str, sides: Sequence[BenchmarkMeasurements]) -> bool:
    return all(side.samples[name] for side in sides)


def _label_baseline(name: str) -> BenchmarkRow:
    return {"baseline is": "estimated" if name in ESTIMATED_ROWS else "measured"}


def build_summary_rows(sides: MeasurementsByApp, names: Sequence[str]) -> Iterator[BenchmarkRow]:
    """Yield geometric means of the apps' medians, then the mean and p95 of all samples."""
    for name in names:
        speedups = {
            app: _compute_speedup(name, pair)
            for app, pair in sides.items()
            if _has_samples(name, pair)
        }
        if not speedups:
            continue
        ours, baseline, ratio = map(geometric_mean, zip(*speedups.values(), strict=True))
        row = {"name": name, "ours": ours, "baseline": baseline, "ratio": ratio}
        row |= {"target": TARGET_SPEEDUPS[name], **_label_baseline(name)}
        for index, label in enumerate(("ours", "baseline")):
            pooled = TimingSamples()
            pooled[name] = [value for app in speedups for value in sides[app][index].samples[name]]
            row[f"{label} mean"] = fmean(pooled[name])
            row[f"{label} p95"] = pooled.get_percentile(name, 95)
        yield row | {app: speedups[app][2] if app in speedups else None for app in sides}


def build_percentile_rows(sides: MeasurementsByApp, names: Sequence[str]) -> Iterator[BenchmarkRow]:
    shipped_names = {"step_shipped": "step", "reset_shipped": "reset"}
    for app, (ours, baseline) in sides.items():
        for name in [*names, *shipped_names]:
            columns = (
                ("ours", ours.samples, shipped_names.get(name, name)),
                ("base", baseline.samples, name),
            )
            if not all(samples[key] for _, samples, key in columns):
                continue
            row = {"app": app, "name": name, **_label_baseline(name)}
            for label, samples, key in columns:
                row |= {f"{label} n": len(samples[key]), f"{label} mean": fmean(samples[key])}
                row |= {f"{label} p{p}": samples.get_percentile(key, p) for p in (50, 95, 99)}
            yield row


def build_token_rows(
    sides: MeasurementsByApp, count_tokens: Callable[[str], int]
) -> Iterator[BenchmarkRow]:
    """Yield the mean token count of an observation in each format."""
    for app, (ours, baseline) in sides.items():
        formats = ours.observation_texts | baseline.observation_texts
        yield {"app": app} | {
            name: fmean(map(count_tokens, texts)) if texts else None
            for name, texts in formats.items()
        }


def build_baseline_error_rows(sides: MeasurementsByApp) -> Iterator[BenchmarkRow]:
    """Count the baselines' failed steps and wrong verdicts, which give no sample."""
    for app, (_, baseline) in sides.items():
        yield {"app": app, **{name: len(baseline.samples[name]) for name in ("missed", "flaky")}}


def find_missed_targets(tables: Mapping[str, Sequence[BenchmarkRow]]) -> list[str]:
    missed_targets = [
        row["name"]
        for row in tables.get("rows", ())
        if row["target"] and row["ratio"] < row["target"]
    ]
    missed_targets += [
        f"growth of {row['what']}" for row in tables.get("sizes", ()) if row["growth"] > 10
    ]
    return missed_targets + [
        "crowd"
        for row in tables.get("crowd", ())
        if row["pass"] < row["live"] or row["peak MB each"] > MAX_EPISODE_MEMORY_MB
    ]


def format_markdown_table(rows: Sequence[BenchmarkRow]) -> str:
    def format_cell(value: object) -> str:
        if not isinstance(value, float):
            return "-" if value is None else str(value)
        return f"{value:,.0f}" if abs(value) >= 20 else f"{value:.{1 if abs(value) >= 1 else 3}f}"

    lines = [rows[0], ["---"] * len(rows[0]), *(map(format_cell, row.values()) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)
