"""What the server answers when jobs are set side by side."""

from typing import Any

from trainshed.spec.metrics import MetricValue, Point
from trainshed.spec.replies import OpenStatus, Reply

MAX_COMPARED = 50


class Measure(Reply):
    last: MetricValue
    best: Point | None = None
    """Never a non-finite value. Null where the name gives no direction."""
    diverged_at: int | None = None


class ComparedJob(Reply):
    id: str
    name: str
    status: OpenStatus
    run_seconds: float
    rank: int | None
    """By best validation loss, from 1; equal losses share a rank. Null without a finite one."""
    best_val_loss: Point | None
    settings: dict[str, Any]
    """By dotted path, those in which the jobs differ. Null where this job has none."""
    metrics: dict[str, Measure]
    """By their common names, such as `val_loss` for `eval/loss`. An evaluation's scores start with `report.`."""


class Comparison(Reply):
    jobs: list[ComparedJob]
    """The best first. Those without a rank come last, in the order in which they were given."""
    warnings: list[str]
