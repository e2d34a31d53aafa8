"""How far a job is, read cheaply enough for a list of jobs."""

import json
from collections.abc import Iterable
from pathlib import Path

from trainshed.agent.metrics.progress import seconds_left
from trainshed.agent.records import ReplicaFiles
from trainshed.jobfolder.layout import open_plain_file, read_end
from trainshed.jobfolder.metrics import parse_line, whole_step
from trainshed.spec.replies import Progress

_WINDOW_BYTES = 2**13


def read_progress(replicas: Iterable[ReplicaFiles]) -> Progress | None:
    """That of the first replica that has any. What the job reports comes first, unless only the other has a total."""
    for files in replicas:
        reported = _reported(files.metrics)
        found = None if reported and reported.total_steps else _found(files.progress)
        if progress := found if found and found.total_steps else reported or found:
            return progress
    return None


def _reported(path: Path) -> Progress | None:
    """From the two ends of the metrics file."""
    if (file := open_plain_file(path)) is None:
        return None
    with file:
        lines = file.read(_WINDOW_BYTES).split(b"\n") + read_end(path, _WINDOW_BYTES).split(b"\n")
    first, last = _first_step(lines), _first_step(reversed(lines))
    if first is None or last is None:
        return None
    totals = (parse_line(line) for line in reversed(lines) if b"total_steps" in line)
    total = next(filter(None, (whole_step(parsed[1].get("total_steps")) for parsed in totals if parsed)), None)
    return Progress(step=last[1], total_steps=total, seconds_left=seconds_left(first, last, total))


def _first_step(lines: Iterable[bytes]) -> tuple[float, int] | None:
    for parsed in filter(None, map(parse_line, lines)):
        if (step := whole_step(parsed[1].get("step"))) is not None:
            return parsed[0], step
    return None


def _found(path: Path) -> Progress | None:
    try:
        found = json.loads(read_end(path, _WINDOW_BYTES))
        return Progress(step=found["step"], total_steps=found["total_steps"], seconds_left=found["seconds_left"])
    except (ValueError, LookupError, TypeError, RecursionError):
        return None
