"""Reads what a supervisor found by itself. `agent.metrics.points` describes the file, which a pod can forge."""

import contextlib
import json
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainshed.agent.metrics.points import MAX_STEP, POINTS_HEADER, Source
from trainshed.jobfolder.layout import JobFolder, open_plain_file
from trainshed.jobfolder.metrics import Points
from trainshed.spec.paths import MOUNT_PATH

_SOURCES = frozenset(Source)
_MAX_TIME = 2**36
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
    for record in _records(path, b"["):
        match record:
            case ["warning", str(text)]:
                found.warnings.append(printable(text))
            case [str(kind), float(time) | int(time), int(step), dict(values), str(run)] if kind in _SOURCES:
                for name, value in values.items() if abs(step) <= MAX_STEP and abs(time) < _MAX_TIME else ():
                    if isinstance(value, float) or (isinstance(value, int) and abs(value) <= sys.float_info.max):
                        by_step[kind, run, name][step] = value, time
    for (source, run, name), points in by_step.items():
        steps = sorted(points)
        series = Points(steps, [points[step][0] for step in steps], [points[step][1] for step in steps])
        found.series[Source(source), printable(run), printable(name)] = series
    return found


def read_event_files(path: Path, folder: JobFolder, in_place: str | None = None) -> list[tuple[str, str]]:
    """Each is a folder and a path under it, to be opened with `open_beneath`. No other folder than the job's counts."""
    files = []
    for record in _records(path, b'["event_file"'):
        match record:
            case [_, str(root), str(name)] if "\0" not in root + name:
                own = Path(root)
                if not own.is_relative_to(folder.path) and own.is_relative_to(MOUNT_PATH):  # as a pod sees it
                    own = folder.path / own.relative_to(MOUNT_PATH)
                is_output = own.parent == folder.path / "outputs" and own.name != ".."
                if own in (folder.output, folder.work) or is_output:
                    files.append((str(own), name))
                elif root == in_place:
                    files.append((root, name))
    return files


def printable(text: str) -> str:
    """For a file's name, which may be any bytes."""
    return _SURROGATE.sub("\ufffd", text)


def _records(path: Path, prefix: bytes) -> Iterator[list[Any]]:
    if (file := open_plain_file(path)) is not None:
        with file:
            for line in file if file.readline() == POINTS_HEADER else ():
                if line.startswith(prefix):
                    with contextlib.suppress(ValueError, RecursionError):  # it is still being written
                        yield json.loads(line)
