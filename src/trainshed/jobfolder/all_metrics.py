"""A job's metrics, from all its sources, replicas and attempts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from trainshed.agent.metrics.points import MAX_SERIES, Source
from trainshed.jobfolder.found import read_found
from trainshed.jobfolder.layout import JobFolder, read_end
from trainshed.jobfolder.metrics import read_points
from trainshed.jobfolder.series import summarise
from trainshed.jobfolder.sources import Attempt, combine
from trainshed.spec.metrics import Metrics


def read_metrics(folder: JobFolder, replicas: Mapping[int, Sequence[str]], max_points: int | None) -> Metrics:
    """`replicas` names those of each attempt, oldest first."""
    attempts: defaultdict[str, list[Attempt]] = defaultdict(list)
    resumed_steps: defaultdict[str, list[int | None]] = defaultdict(list)
    metrics = Metrics(series=[], warnings=[])
    for number, names in replicas.items():
        resumed = read_end(folder.resumed_step(number), 20)
        for replica in names:
            resumed_steps[replica].append(int(resumed) if resumed.isdigit() else None)
            files = folder.replica(number, replica)
            recorded, found = read_points(files.metrics), read_found(files.found_points)
            reported = {(Source.FILE, "", name): points for name, points in recorded.series.items()}
            attempts[replica].append(reported | found.series)
            problems = recorded.problems + found.warnings
            if more := recorded.problem_count - len(recorded.problems):
                problems.append(f"{more:,} more problems like these")
            metrics.warnings += [f"Metrics of {replica} in attempt {number}: {problem}." for problem in problems]
    for replica, each in attempts.items():
        combined = list(combine(each, resumed_steps[replica]).items())
        metrics.series += [summarise(name, replica, *series, max_points) for name, series in combined[:MAX_SERIES]]
        if len(combined) > MAX_SERIES:
            metrics.warnings.append(f"Metrics of {replica}: only the first {MAX_SERIES:,} series are given.")
    return metrics
