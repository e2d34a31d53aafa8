"""The metrics of each checkpoint, which one is the best, and which are not worth keeping. Pure functions."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trainshed.jobfolder.checkpoints import Checkpoint
from trainshed.spec.metrics import Point, Series, common_name, direction_of, read_goal
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec

#: TensorBoard's writers hold their points back for up to two minutes.
_SCORE_WAIT_SECONDS = 150.0


@dataclass(frozen=True)
class Scores:
    metrics: Mapping[Checkpoint, Mapping[str, float]]
    best_by: str | None
    best: Checkpoint | None
    #: Checkpoints of later steps may be yet to get their score.
    scored_until: int = -1


def score_checkpoints(checkpoints: Sequence[Checkpoint], series: Sequence[Series], spec: JobSpec) -> Scores:
    """Of the complete ones. Among equals the later is the best, as in the engine; NaN never is."""
    complete = [each for each in checkpoints if each.problem is None]
    # The first replica that reports a metric speaks for all.
    by_name = {each.name: each for each in reversed(series)}
    metrics: dict[Checkpoint, dict[str, float]] = {each: {} for each in complete}
    points = {name: _points(complete, each, spec) for name, each in by_name.items()}
    for name in sorted(by_name, key=lambda name: (direction_of(name) is None, name)):
        for checkpoint, point in points[name].items():
            metrics[checkpoint][name] = point.value
    for name, sign in _criteria(list(by_name), spec):
        if name in points and (best := _best(points[name], sign, counts_from_0=0 in by_name[name].steps)):
            latest = max(point.step for point in points[name].values())
            scored_until = min(each.step for each, point in points[name].items() if point.step == latest)
            wanted = read_goal(spec.best_by)[0] if isinstance(spec, TrainingSpec) and spec.best_by else name
            return Scores(metrics, name, best, scored_until if common_name(wanted) == common_name(name) else -1)
    return Scores(metrics, None, None)


def surplus(checkpoints: Sequence[Checkpoint], scores: Scores, keep: int, now: float | None) -> list[Checkpoint]:
    """All but the last `keep` complete ones of each series, and those of the best step. `now` is None after the job.

    While it runs, a checkpoint whose score may be yet to come is spared.
    """
    by_series: defaultdict[str, list[Checkpoint]] = defaultdict(list)
    for each in checkpoints:
        if each.problem is None:
            by_series[each.series].append(each)
    return [
        each
        for series in by_series.values()
        for each in series[:-keep]
        if (scores.best is None or each.step != scores.best.step)
        and (now is None or each.step <= scores.scored_until or now - each.written_at > _SCORE_WAIT_SECONDS)
    ]


def _best(points: Mapping[Checkpoint, Point], sign: int, *, counts_from_0: bool) -> Checkpoint | None:
    """Several checkpoints may show one point. It was measured on the first of them, and the others only repeat it."""

    def rank(each: Checkpoint) -> tuple[float, int, bool, int]:
        point = points[each]
        return sign * point.value, point.step, counts_from_0 and each.step == point.step + 1, -each.step

    return max((each for each in reversed([*points]) if math.isfinite(points[each].value)), key=rank, default=None)


def _criteria(names: Sequence[str], spec: JobSpec) -> list[tuple[str, int]]:
    """The metrics that may choose the best, the preferred first, each with 1 if higher is better or else -1."""
    if isinstance(spec, FinetuneSpec):  # as the engine chooses the job's result
        name = f"eval_{str(spec.overrides.get('metric_for_best_model') or 'loss').removeprefix('eval_')}"
        is_higher = spec.overrides.get("greater_is_better", not name.endswith("loss"))
        return [(name, 1 if is_higher else -1)]
    chosen = []
    if isinstance(spec, TrainingSpec) and spec.best_by is not None:
        wanted, direction = read_goal(spec.best_by)
        alike = [name for name in names if common_name(name) == common_name(wanted)]
        chosen = [(name, direction) for name in sorted(alike, key=lambda name: name != wanted)]
    # Never by the test rows, which would then flatter the model.
    usable = [name for name in names if common_name(name).startswith("val_") or common_name(name) == "loss"]
    usable.sort(key=lambda name: (common_name(name) == "loss", common_name(name) != "val_loss", name))
    return chosen + [(name, sign) for name in usable if (sign := direction_of(name))]


def _points(checkpoints: Sequence[Checkpoint], series: Series, spec: JobSpec) -> dict[Checkpoint, Point]:
    at_step = dict(zip(series.steps, series.values, strict=True))
    is_validation = common_name(series.name).startswith(("val_", "test_"))
    last_number = max((each.step for each in checkpoints), default=0)
    points = {}
    for each in checkpoints:
        if each.is_epoch and max(at_step, default=0) > last_number + 1:  # the series counts steps
            earlier = [step for step, time in zip(series.steps, series.times, strict=True) if time <= each.written_at]
        elif not is_validation:
            earlier = [step for step in at_step if step <= each.step]
        else:
            # Scripts often number their metrics from 0, and their checkpoints from 1.
            slack = 0 if isinstance(spec, FinetuneSpec) or each.is_epoch else 1
            earlier = [step for step in (each.step - slack, each.step) if step in at_step]
        if earlier:
            points[each] = Point(step=max(earlier), value=at_step[max(earlier)])
    return points
