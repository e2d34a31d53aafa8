"""A job's metrics, for the terminal."""

import math
import shutil
from collections.abc import Sequence
from typing import TypeVar

from trainshed.cli.curve import draw_curves
from trainshed.cli.output import plain, print_table, say
from trainshed.spec.metrics import Metrics, Series, find_series

RowT = TypeVar("RowT")

_MAX_ROWS = 40


def print_metrics(metrics: Metrics, *, all_rows: bool) -> None:
    training, validation, speed = (
        find_series(metrics.series, name) for name in ("loss", "val_loss", "val_steps_per_second")
    )
    several = len({series.replica for series in metrics.series}) > 1
    if training:
        rows = [(step, _number(value)) for step, value in zip(training.steps, training.values, strict=True)]
        _print_section(_title("TRAINING", training, several), ("Step", "Loss"), rows, all_rows)
    if validation:
        speeds = dict(zip(speed.steps, speed.values, strict=True)) if speed else {}
        points = zip(validation.steps, validation.values, strict=True)
        timed = [(step, _number(value), _number(speeds.get(step))) for step, value in points]
        _print_section(_title("VALIDATION", validation, several), ("Step", "Loss", "Steps per second"), timed, all_rows)
    _print_losses({"training": training, "validation": validation})

    others = [
        series for series in metrics.series if not any(series is shown for shown in (training, validation, speed))
    ]
    if others:
        latest = [(s.name, s.replica, s.steps[-1], _number(s.values[-1]), _trouble(s)) for s in others]
        _print_section("OTHER METRICS", ("Name", "Replica", "Step", "Latest", ""), latest, all_rows=True)
    if not metrics.series and not metrics.confusion_matrices:
        say(
            "No metrics. They are read from TensorBoard event files, from printed lines such as `step 10 loss=0.5`, "
            "and from JSON lines in $TRAINSHED_METRICS_FILE. For other forms, give the job `metric_patterns`."
        )
    if any(series.source == "counted" for series in metrics.series):
        say("Values that were printed with no step are numbered from 1.")
    for warning in metrics.warnings:
        say(f"Warning: {plain(warning)}")


def _print_losses(losses: dict[str, Series | None]) -> None:
    present = {label: series for label, series in losses.items() if series is not None}
    if not present:
        return
    curves = {label: list(zip(series.steps, series.values, strict=True)) for label, series in present.items()}
    print("LOSS", *draw_curves(curves, width=min(shutil.get_terminal_size().columns, 100), height=12), "", sep="\n")
    for label, series in present.items():
        if series.best is not None:
            print(f"Best {label} loss: {_number(series.best.value)} at step {series.best.step}.")
        if series.diverged_at is not None:
            print(f"The {label} loss diverged: it was NaN or infinite at step {series.diverged_at}.")
    print()


def _print_section(title: str, header: Sequence[str], rows: Sequence[Sequence[object]], all_rows: bool) -> None:
    shown = rows if all_rows else _spread(rows, _MAX_ROWS)
    print(title)
    print_table([header, *shown])
    print(f"({len(shown)} of {len(rows):,} rows; --all prints every one)\n" if len(shown) < len(rows) else "")


def _spread(rows: Sequence[RowT], count: int) -> Sequence[RowT]:
    return rows if len(rows) <= count else [rows[i * (len(rows) - 1) // (count - 1)] for i in range(count)]


def _title(title: str, series: Series, several_replicas: bool) -> str:
    return f"{title} ({series.replica})" if several_replicas else title


def _trouble(series: Series) -> str:
    return "" if series.diverged_at is None else f"diverged at step {series.diverged_at}"


def _number(value: float | None) -> str | None:
    if value is None or math.isfinite(value):
        return None if value is None else f"{value:.5g}"
    return "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
