"""Appends what was found to the replica's file of points. After its header, each line is one JSON array:

[SOURCE, TIME, STEP, {NAME: VALUE}, RUN]     points; RUN is the folder of an event file, and otherwise empty
["warning", TEXT]
["event_file", FOLDER, PATH]                 an event file of this replica's, and the folder that it was found under
"""

import contextlib
import json
import os
from collections.abc import Callable, Mapping
from enum import StrEnum
from pathlib import Path

from trainshed.agent.capped_log import append

POINTS_HEADER = b'["trainshed-points", 1]\n'
MAX_SERIES = 1000
MAX_STEP = 2**53
MAX_NAME_CHARACTERS = 200

_MAX_WARNINGS = 20
_THIN_FROM_BYTES = 2**26
_THINNED_SECONDS = 10


class Source(StrEnum):
    """Where several report one metric, the earliest here is the one that counts."""

    FILE = "metrics_file"
    PATTERN = "pattern"
    TENSORBOARD = "tensorboard"
    PRINTED = "printed"
    TRAINER_STATE = "trainer_state"
    #: Printed with no step, and so numbered from 1.
    COUNTED = "counted"


class PointsFile:
    """It is made only once there is something to write."""

    def __init__(self, path: Path, masked: Callable[[str], str]) -> None:
        self._path, self._masked = path, masked
        self._descriptor: int | None = None
        self._unwritten = bytearray()
        self._size_bytes = 0
        #: By source, run and name: the masked name, and the time of the last point.
        self._series: dict[tuple[str, str, str], tuple[str, float]] = {}
        self._warnings: set[str] = set()

    def add(self, source: Source, time: float, step: int, values: Mapping[str, float], run: str = "") -> None:
        kept = {}
        for name, value in values.items() if abs(step) <= MAX_STEP else ():
            if (known := self._series.get(key := (source, run, name))) is None:
                if len(self._series) >= MAX_SERIES or len(name) > MAX_NAME_CHARACTERS:
                    limits = f"{MAX_SERIES:,} series, and of {MAX_NAME_CHARACTERS} characters for a name"
                    self.warn(f"some metrics are left out, being over the limit of {limits}")
                    continue
                known = self._masked(name), 0
            elif self._size_bytes > _THIN_FROM_BYTES and abs(time - known[1]) < _THINNED_SECONDS:
                self.warn(f"there are so many points that later ones are kept only every {_THINNED_SECONDS} seconds")
                continue
            self._series[key], kept[known[0]] = (known[0], time), value
        if kept:
            self._write(source, round(time, 3), step, kept, run and self._masked(run))

    def warn(self, text: str) -> None:
        if text not in self._warnings and len(self._warnings) < _MAX_WARNINGS:
            self._warnings.add(text)
            self._write("warning", self._masked(text))

    def note_event_file(self, folder: str, path: str) -> None:
        if self._masked(path) == path.encode(errors="replace").decode():
            self._write("event_file", folder, path)

    def flush(self) -> None:
        """What a full disk does not take is written later."""
        if self._unwritten:
            with contextlib.suppress(OSError):
                if self._descriptor is None:
                    self._descriptor = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
                del self._unwritten[: append(self._descriptor, bytes(self._unwritten))]

    def _write(self, *fields: object) -> None:
        line = (b"" if self._size_bytes else POINTS_HEADER) + json.dumps(fields).encode() + b"\n"
        self._size_bytes += len(line)
        self._unwritten += line
