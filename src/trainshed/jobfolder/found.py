"""Reads what a supervisor found by itself. `agent.metrics.points` describes the file."""

import contextlib
import json
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainshed.agent.metrics.points import POINTS_HEADER, Source
from trainshed.jobfolder.layout import open_plain_file
from trainshed.jobfolder.metrics import Points

_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass
class Found:
    #: By source, run and name.
    series: dict[tuple[Source, str, str], Points] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)


def read_found(path: Path) -> Found:
    """A series has one point for each step, the last that was reported, in the order of the steps."""
    found = Found()
    by_step: defaultdict[tuple[str, str, str], dict[int, tuple[float, float]]] = defaultdict(dict)
    for kind, *fields in _records(path, b"["):
        if kind == "warning":
            found.warnings.append(printable(fields[0]))
        elif kind != "event_file":
            time, step, values, run = fields
            for name, value in values.items():
                by_step[kind, run, name][step] = value, time
    for (source, run, name), points in by_step.items():
        steps = sorted(points)
        series = Points(steps, [points[step][0] for step in steps], [points[step][1] for step in steps])
        found.series[Source(source), printable(run), printable(name)] = series
    return found


def read_event_files(path: Path) -> list[tuple[str, str]]:
    """Each is a folder and a path under it, to be opened with `open_beneath`."""
    return [(folder, name) for _, folder, name in _records(path, b'["event_file"')]


def printable(text: str) -> str:
    """For a file's name, which may be any bytes."""
    return _SURROGATE.sub("\ufffd", text)


def _records(path: Path, prefix: bytes) -> Iterator[list[Any]]:
    if (file := open_plain_file(path)) is not None:
        with file:
            for line in file if file.readline() == POINTS_HEADER else ():
                if line.startswith(prefix):
                    with contextlib.suppress(ValueError):  # it is still being written
                        yield json.loads(line)
