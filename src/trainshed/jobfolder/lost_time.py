"""How much of each attempt's running time went into work that was not kept."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from trainshed.jobfolder.all_metrics import points_files
from trainshed.jobfolder.layout import JobFolder
from trainshed.jobfolder.points import Points

_MAX_REPORTS = 10_000


@dataclass(frozen=True)
class Run:
    """An attempt whose command started."""

    started_at: float
    #: Now, for one that still runs.
    ended_at: float
    resumed_from_step: int | None
    #: Steps in rising order, each with the time at which it was reported.
    reached: Sequence[tuple[int, float]]
    completed: bool = False

    @property
    def first_step(self) -> int | None:
        """The step that it built on. Its reports overrule the checkpoint, which a script may ignore or not need."""
        if not self.reached:
            return self.resumed_from_step
        first = self.reached[0][0]
        if self.resumed_from_step is not None and self.resumed_from_step <= first:
            return self.resumed_from_step
        spacing = self.reached[1][0] - first if len(self.reached) > 1 else 1
        return max(first - spacing, 0)


def read_reached(folder: JobFolder, attempt: int, replicas: Iterable[str], since: float) -> list[tuple[int, float]]:
    """From the longest series of the first replica that has one. Event files may hold earlier attempts' points too."""
    for replica in replicas:
        reported, found = points_files(folder, attempt, replica)
        series = map(_sampled, (reported.read().series or found.read().series).values())
        own = ({s: at for s, at in zip(each.steps, each.times, strict=True) if at >= since} for each in series)
        if longest := max(own, key=len, default=None):
            return sorted(longest.items())
    return []


def _sampled(points: Points) -> Points:
    """The first two tell how far apart the reports are."""
    count = len(points.steps)
    return points if count <= _MAX_REPORTS else points.select([0, *range(1, count, count // _MAX_REPORTS), count - 1])


def discarded_seconds(runs: Sequence[Run]) -> list[float | None]:
    """Given oldest first. Without any steps nothing is known to be kept, so a run that another follows counts whole."""
    discarded: list[float | None] = []
    for index, run in enumerate(runs):
        later = runs[index + 1 :]
        built_on = [step for each in later if (step := each.first_step) is not None]
        if run.completed:
            discarded.append(0.0)
        elif built_on:
            discarded.append(run.ended_at - _time_at(run, min(built_on)))
        elif later and (not run.reached or later[-1].completed):
            discarded.append(run.ended_at - run.started_at)
        else:
            discarded.append(None)
    return discarded


def _time_at(run: Run, step: int) -> float:
    """Between two reports, and after the last, steps are taken to be equally long."""
    first = run.first_step or 0
    if step <= first:
        return run.started_at
    points = [(first, run.started_at), *(point for point in run.reached if point[0] > first)]
    spans = list(pairwise(points))
    if not spans:  # a later run has a step that only this one can have saved, at a time that nothing tells
        return run.ended_at
    (low, low_at), (high, high_at) = next((span for span in spans if step <= span[1][0]), spans[-1])
    at = low_at + (high_at - low_at) * (step - low) / (high - low)
    return min(max(at, run.started_at), run.ended_at)
