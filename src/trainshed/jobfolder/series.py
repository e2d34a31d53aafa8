"""Joins, summarises and thins series of metric points. Pure functions."""

import math

from trainshed.jobfolder.metrics import Points
from trainshed.spec.metrics import Point, Series, direction_of


def carry_on(earlier: Points, later: Points, resumed_step: int | None = None) -> Points:
    """One line over two attempts: the later replaces the steps that it repeats, and what came after its checkpoint."""
    repeated = [step for step in later.steps if resumed_step is not None and step <= resumed_step]
    # One early point is a validation before training. With more, the script has not used the checkpoint.
    if resumed_step is not None and len(repeated) <= 1:
        is_kept = [step <= resumed_step and step not in repeated for step in earlier.steps]
    else:
        is_kept = [not later.steps or step < later.steps[0] for step in earlier.steps]
    kept = _select(earlier, [index for index, keeps in enumerate(is_kept) if keeps])
    joined = Points(kept.steps + later.steps, kept.values + later.values, kept.times + later.times)
    return _select(joined, sorted(range(len(joined.steps)), key=joined.steps.__getitem__)) if repeated else joined


def count_on(earlier: Points, later: Points) -> Points:
    """For values that came with no step, and were numbered from 1 in each attempt."""
    steps = [step + max(earlier.steps, default=0) for step in later.steps]
    return Points(earlier.steps + steps, earlier.values + later.values, earlier.times + later.times)


def summarise(name: str, replica: str, source: str, points: Points, max_points: int | None) -> Series:
    """The best point and the divergence are those of the whole series, however it is thinned."""
    shown = points if max_points is None else _select(points, thin(points.values, max_points))
    pairs = list(zip(points.steps, points.values, strict=True))
    return Series(
        name=name,
        replica=replica,
        source=source,
        steps=shown.steps,
        values=shown.values,
        times=shown.times,
        count=len(pairs),
        best=_best(name, [pair for pair in pairs if math.isfinite(pair[1])]),
        diverged_at=next((step for step, value in pairs if not math.isfinite(value)), None),
    )


def thin(values: list[float], max_points: int) -> list[int]:
    """The indices to keep: both ends, and the extremes of each stretch between, so that spikes and NaNs show."""
    if len(values) <= max_points:
        return list(range(len(values)))
    kept = {0, len(values) - 1}
    stretches = (max_points - 2) // 2
    for stretch in range(stretches):
        indices = range(stretch * len(values) // stretches, (stretch + 1) * len(values) // stretches)
        finite = [index for index in indices if math.isfinite(values[index])]
        if len(finite) < len(indices):
            kept.add(next(index for index in indices if not math.isfinite(values[index])))
        else:
            kept.add(min(finite, key=values.__getitem__))
        if finite:
            kept.add(max(finite, key=values.__getitem__))
    return sorted(kept)


def _best(name: str, finite: list[tuple[int, float]]) -> Point | None:
    if not finite or (direction := direction_of(name)) is None:
        return None
    step, value = (min if direction < 0 else max)(finite, key=lambda pair: pair[1])
    return Point(step=step, value=value)


def _select(points: Points, indices: list[int]) -> Points:
    return Points(
        [points.steps[index] for index in indices],
        [points.values[index] for index in indices],
        [points.times[index] for index in indices],
    )
