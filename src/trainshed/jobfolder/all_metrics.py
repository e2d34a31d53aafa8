"""A job's metrics, from all its sources, replicas and attempts."""

from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence

from trainshed.agent.metrics.points import MAX_SERIES, POINTS_HEADER
from trainshed.agent.records import METRICS_HEADER
from trainshed.jobfolder.found import add_found
from trainshed.jobfolder.layout import JobFolder, read_end
from trainshed.jobfolder.metrics import add_plain_reports, add_reported
from trainshed.jobfolder.point_index import PointsFile
from trainshed.jobfolder.points import Points
from trainshed.jobfolder.series import summarise
from trainshed.jobfolder.sources import Attempt, combine
from trainshed.spec.metrics import Metrics


def points_files(folder: JobFolder, attempt: int, replica: str) -> tuple[PointsFile, PointsFile]:
    """What the replica reported, and what its supervisor found by itself."""
    files = folder.replica(attempt, replica)
    reported, found = (folder.point_index(attempt, replica, path) for path in (files.metrics, files.found_points))
    return (
        PointsFile(files.metrics, reported, METRICS_HEADER, add_reported, add_block=add_plain_reports),
        PointsFile(files.found_points, found, POINTS_HEADER, add_found, is_by_step=True),
    )


def read_metrics(
    folder: JobFolder,
    replicas: Mapping[int, Sequence[str]],
    max_points: int | None,
    *,
    only: Collection[str] = (),
    narrow: Callable[[Points], Points] | None = None,
) -> Metrics:
    """`replicas` names those of each attempt, oldest first. `only` names series, and `narrow` picks from each."""
    attempts: defaultdict[str, list[Attempt]] = defaultdict(list)
    resumed_steps: defaultdict[str, list[int | None]] = defaultdict(list)
    metrics = Metrics(series=[], warnings=[])
    for number, names in replicas.items():
        resumed = read_end(folder.resumed_step(number), 20)
        for replica in names:
            resumed_steps[replica].append(int(resumed) if resumed.isdigit() else None)
            recorded, found = (file.read() for file in points_files(folder, number, replica))
            attempts[replica].append(recorded.series | found.series)
            problems = recorded.problems + found.problems
            if more := recorded.problem_count - len(recorded.problems):
                problems.append(f"{more:,} more problems like these")
            metrics.warnings += [f"Metrics of {replica} in attempt {number}: {problem}." for problem in problems]
    for replica, each in attempts.items():
        combined = list(combine(each, resumed_steps[replica]).items())
        metrics.series += [
            summarise(name, replica, *series, max_points, narrow)
            for name, series in combined[:MAX_SERIES]
            if not only or name in only
        ]
        if len(combined) > MAX_SERIES:
            metrics.warnings.append(f"Metrics of {replica}: only the first {MAX_SERIES:,} series are given.")
    return metrics
