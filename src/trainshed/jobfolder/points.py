"""One series of metric points. It may have millions, so they lie in arrays, and are not visited one by one."""

import math
from array import array
from bisect import bisect_left
from collections.abc import Iterable, Sequence
from itertools import compress, count, islice
from operator import gt
from typing import NamedTuple


class Landmarks(NamedTuple):
    """Indices of the lowest and the highest finite value, and of the first that is not, among the first so many."""

    among: int = 0
    lowest: int | None = None
    highest: int | None = None
    diverged: int | None = None


class Points:
    def __init__(
        self,
        steps: Iterable[int] = (),
        values: Iterable[float] = (),
        times: Iterable[float] = (),
        *,
        is_ordered: bool = False,
        known: Landmarks | None = None,
    ) -> None:
        self.steps, self.values, self.times = array("q", steps), array("d", values), array("d", times)
        #: It is known that no step is earlier than the one before.
        self.is_ordered = is_ordered or len(self.steps) < 2
        self._known = known or Landmarks()

    def append(self, step: int, value: float, time: float) -> None:
        if self.steps and step < self.steps[-1]:
            self.is_ordered = False
        self.steps.append(step)
        self.values.append(value)
        self.times.append(time)

    def extend(self, later: "Points") -> None:
        self.is_ordered = self.is_ordered and _first_descent(self.steps[-1:] + later.steps) is None
        self.steps += later.steps
        self.values += later.values
        self.times += later.times

    def put(self, step: int, value: float, time: float) -> None:
        """Replaces the last point, if that is of the same step."""
        if not self.steps or step != self.steps[-1]:
            self.append(step, value, time)
            return
        self.values[-1], self.times[-1] = value, time
        if self._known.among == len(self.steps):
            self._known = Landmarks()

    def select(self, indices: Sequence[int]) -> "Points":
        return Points(*(map(column.__getitem__, indices) for column in (self.steps, self.values, self.times)))  # type: ignore[arg-type]

    def part(self, start: int, end: int) -> "Points":
        return Points(self.steps[start:end], self.values[start:end], self.times[start:end], is_ordered=self.is_ordered)

    def then(self, later: "Points") -> "Points":
        if not self.steps or not later.steps:
            return self if self.steps else later
        is_ordered = self.is_ordered and later.is_ordered and self.steps[-1] <= later.steps[0]
        columns = self.steps + later.steps, self.values + later.values, self.times + later.times
        return Points(*columns, is_ordered=is_ordered)

    def one_for_each_step(self) -> "Points":
        """Of points that were `put`: the last that was reported, in the order of the steps."""
        if self.is_ordered or (descent := _first_descent(self.steps)) is None:
            return self
        # Mostly only the end is out of order, and what lies before that is not gone through.
        settled = bisect_left(self.steps, min(self.steps[descent:]), hi=descent)
        last = dict(zip(self.steps[settled:], count(settled)))
        ordered = self.part(0, settled).then(self.select([last[step] for step in sorted(last)]))
        ordered.is_ordered = True
        return ordered

    def landmarks(self) -> Landmarks:
        """Only the points that were added since the last time are looked at."""
        old, value = self._known, self.values.__getitem__
        new = find_landmarks(self.values, old.among, len(self.values))
        self._known = Landmarks(
            new.among,
            min((index for index in (old.lowest, new.lowest) if index is not None), key=value, default=None),
            max((index for index in (old.highest, new.highest) if index is not None), key=value, default=None),
            new.diverged if old.diverged is None else old.diverged,
        )
        return self._known


def _first_descent(steps: Sequence[int]) -> int | None:
    return next(compress(count(1), map(gt, steps, islice(steps, 1, None))), None)


def find_landmarks(values: Sequence[float], start: int, end: int) -> Landmarks:
    part = finite = list(values[start:end])
    diverged = None
    if not math.isfinite(sum(part)):
        finite = list(filter(math.isfinite, part))
        diverged = next((start + index for index, value in enumerate(part) if not math.isfinite(value)), None)
    if not finite:
        return Landmarks(end, None, None, diverged)
    return Landmarks(end, start + part.index(min(finite)), start + part.index(max(finite)), diverged)
