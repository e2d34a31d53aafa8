"""Joins, summarises and thins series of metric points. Pure functions."""

from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Sequence
from itertools import count

from trainshed.jobfolder.points import Points, find_landmarks
from trainshed.spec.metrics import Point, Series, direction_of


def carry_on(earlier: Points, later: Points, resumed_step: int | None = None) -> Points:
    """One line over two attempts: the later replaces the steps that it repeats, and what came after its checkpoint."""
    repeated = between(later, None, resumed_step).steps if resumed_step is not None else ()
    # One early point is a validation before training. With more, the script has not used the checkpoint.
    if resumed_step is not None and len(repeated) <= 1:
        kept = between(earlier, None, resumed_step)
        for step in repeated:
            kept = between(kept, None, step - 1).then(between(kept, step + 1, None))
    else:
        kept = between(earlier, None, later.steps[0] - 1) if later.steps else earlier
    joined = kept.then(later)
    if not repeated or joined.is_ordered:
        return joined
    return joined.select(sorted(range(len(joined.steps)), key=joined.steps.__getitem__))


def count_on(earlier: Points, later: Points) -> Points:
    """For values that came with no step, and were numbered from 1 in each attempt."""
    last = max(earlier.steps, default=0)
    steps = (step + last for step in later.steps)
    return earlier.then(Points(steps, later.values, later.times, is_ordered=later.is_ordered))


def between(points: Points, first_step: int | None, last_step: int | None) -> Points:
    """Both count, and None is no limit."""
    first, last = -(2**63) if first_step is None else first_step, 2**63 if last_step is None else last_step
    if points.is_ordered:
        return points.part(bisect_left(points.steps, first), bisect_right(points.steps, last))
    return points.select([index for index, step in enumerate(points.steps) if first <= step <= last])


def leading_up_to(points: Points, steps: Iterable[int]) -> Points:
    """The latest point at or before each of these steps, or else the earliest."""
    last = None if points.is_ordered else dict(zip(points.steps, count()))
    ordered = points.steps if last is None else sorted(last)
    places = sorted({max(bisect_right(ordered, step) - 1, 0) for step in steps})
    return points.select(places if last is None else [last[ordered[place]] for place in places])


def summarise(
    name: str,
    replica: str,
    source: str,
    points: Points,
    max_points: int | None,
    narrow: Callable[[Points], Points] | None = None,
) -> Series:
    """The best point and the divergence are those of the whole series, however it is narrowed and thinned."""
    shown = points if narrow is None else narrow(points)
    shown = shown if max_points is None else shown.select(thin(shown.values, max_points))
    marks, direction = points.landmarks(), direction_of(name)
    best = None if direction is None else marks.lowest if direction < 0 else marks.highest
    return Series(
        name=name,
        replica=replica,
        source=source,
        steps=shown.steps.tolist(),
        values=shown.values.tolist(),
        times=shown.times.tolist(),
        count=len(points.steps),
        best=None if best is None else Point(step=points.steps[best], value=points.values[best]),
        diverged_at=None if marks.diverged is None else points.steps[marks.diverged],
    )


def thin(values: Sequence[float], max_points: int) -> list[int]:
    """The indices to keep: both ends, and the extremes of each stretch between, so that spikes and NaNs show."""
    if len(values) <= max_points:
        return list(range(len(values)))
    kept = {0, len(values) - 1}
    stretches = (max_points - 2) // 2
    for stretch in range(stretches):
        marks = find_landmarks(values, stretch * len(values) // stretches, (stretch + 1) * len(values) // stretches)
        low = marks.lowest if marks.diverged is None else marks.diverged
        kept.update(index for index in (low, marks.highest) if index is not None)
    return sorted(kept)
