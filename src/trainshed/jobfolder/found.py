"""Reads what a supervisor found by itself. `agent.metrics.points` describes the file, which a pod can forge."""

import contextlib
import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from trainshed.agent.metrics.points import MAX_STEP, POINTS_HEADER, Source
from trainshed.jobfolder.layout import JobFolder, open_plain_file
from trainshed.jobfolder.metrics import load_json
from trainshed.jobfolder.point_index import Recorded
from trainshed.jobfolder.points import Points
from trainshed.spec.paths import MOUNT_PATH

_SOURCES = {source.value: source for source in Source}
_MAX_TIME = 2**36
_SURROGATE = re.compile("[\ud800-\udfff]")


def add_found(recorded: Recorded, line: bytes) -> None:
    try:
        record = load_json(line)
    except (ValueError, RecursionError):
        return
    match record:
        case ["warning", str(text)]:
            recorded.complain(printable(text))
        case [str(kind), float(time) | int(time), int(step), dict(values), str(run)] if kind in _SOURCES:
            for name, value in values.items() if abs(step) <= MAX_STEP and abs(time) < _MAX_TIME else ():
                if isinstance(value, float) or (isinstance(value, int) and abs(value) <= sys.float_info.max):
                    key = _SOURCES[kind], printable(run), printable(name)
                    (recorded.series.get(key) or recorded.series.setdefault(key, Points())).put(step, value, time)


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
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def _records(path: Path, prefix: bytes) -> Iterator[list[Any]]:
    if (file := open_plain_file(path)) is not None:
        with file:
            for line in file if file.readline() == POINTS_HEADER else ():
                if line.startswith(prefix):
                    with contextlib.suppress(ValueError, RecursionError):  # it is still being written
                        yield json.loads(line)
