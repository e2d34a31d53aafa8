"""Keeps what has been parsed of a large file of points, so that a reader parses only what was appended since.

An index is a line of JSON, and then the steps, values and times of each series as arrays. It may be deleted.
"""

import contextlib
import json
import os
import secrets
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from trainshed.agent.metrics.points import Source
from trainshed.jobfolder.layout import open_plain_file, size_of
from trainshed.jobfolder.points import Landmarks, Points

_FORMAT = f"trainshed-point-index 1 {sys.byteorder}"
_MAX_PROBLEMS = 20
_MIN_BACKLOG_BYTES = 2**18
#: An index is written whole, so the backlog that is put up with grows with the file.
_BACKLOG_SHARE = 1 / 128
_SEAM_BYTES = 256
#: So much is parsed at once, during which no other thread runs.
_BLOCK_BYTES = 2**16


@dataclass
class Recorded:
    """One file's series by source, run and name, and what could not be used."""

    series: dict[tuple[Source, str, str], Points] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    problem_count: int = 0
    #: How far the file has been read, its header not counting as a line.
    lines: int = 0
    offset: int = 0

    def complain(self, problem: str) -> None:
        self.problem_count += 1
        if len(self.problems) < _MAX_PROBLEMS:
            self.problems.append(problem)


@dataclass(frozen=True)
class PointsFile:
    path: Path
    index: Path
    header: bytes
    add_line: Callable[[Recorded, bytes], None]
    #: A later value replaces an earlier one of the same step.
    is_by_step: bool = False
    #: A quicker way for many lines. It takes them all, or else none and returns False.
    add_block: Callable[[Recorded, bytes], bool] | None = None

    def read(self) -> Recorded:
        if (file := open_plain_file(self.path)) is None:
            return Recorded()
        with file:
            if file.read(len(self.header)) != self.header:
                return Recorded()
            recorded = _load(self.index, file) or Recorded(offset=len(self.header))
            indexed_bytes = file.seek(recorded.offset)
            for block in _whole_lines(file):
                self._add(recorded, block)
            if self.is_by_step:
                recorded.series = {key: points.one_for_each_step() for key, points in recorded.series.items()}
            if _is_behind(indexed_bytes, recorded.offset):
                _save(self.index, recorded, _seam(file, recorded.offset))
        return recorded

    def catch_up(self) -> None:
        """Does now what would keep a reader waiting."""
        indexed_bytes = 0
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError), open(self.index, "rb") as stored:
            indexed_bytes = int(json.loads(stored.readline())["offset"])
        if _is_behind(indexed_bytes, size_of(self.path)):
            self.read()

    def _add(self, recorded: Recorded, block: bytes) -> None:
        recorded.offset += len(block)
        if self.add_block is not None and self.add_block(recorded, block):
            recorded.lines += block.count(b"\n")
            return
        for line in block.split(b"\n")[:-1]:
            recorded.lines += 1
            self.add_line(recorded, line)


def _whole_lines(file: BinaryIO) -> Iterator[bytes]:
    while (block := file.read(_BLOCK_BYTES) + file.readline()).endswith(b"\n"):
        yield block
    if whole := block[: block.rfind(b"\n") + 1]:  # the rest is still being written
        yield whole


def _is_behind(indexed_bytes: int, size_bytes: int) -> bool:
    return size_bytes - indexed_bytes > max(_MIN_BACKLOG_BYTES, size_bytes * _BACKLOG_SHARE)


def _seam(file: BinaryIO, offset: int) -> str:
    """The last bytes that were read. Where they are no longer found, the file is another."""
    return os.pread(file.fileno(), min(offset, _SEAM_BYTES), max(offset - _SEAM_BYTES, 0)).hex()


def _load(index: Path, file: BinaryIO) -> Recorded | None:
    with contextlib.suppress(OSError, ValueError, LookupError, TypeError, EOFError), open(index, "rb") as stored:
        head = json.loads(stored.readline())
        if head["format"] == _FORMAT and head["seam"] == _seam(file, head["offset"]):
            recorded = Recorded({}, head["problems"], head["problem_count"], head["lines"], head["offset"])
            for (source, run, name), is_ordered, landmarks in head["series"]:
                points = recorded.series[Source(source), run, name] = Points(known=(known := Landmarks(*landmarks)))
                points.is_ordered = is_ordered
                for column in (points.steps, points.values, points.times):
                    column.fromfile(stored, known.among)
            return recorded
    return None


def _save(index: Path, recorded: Recorded, seam: str) -> None:
    """On a full disk, or in a folder that is being purged, there simply is none."""
    series = [(key, points.is_ordered, points.landmarks()) for key, points in recorded.series.items()]
    head = vars(recorded) | {"format": _FORMAT, "seam": seam, "series": series}
    draft = index.with_name(f".{secrets.token_hex(8)}")
    with contextlib.suppress(OSError):
        index.parent.mkdir(exist_ok=True)
        try:
            with open(draft, "wb") as stored:
                stored.write(json.dumps(head).encode() + b"\n")
                for points in recorded.series.values():
                    stored.writelines((points.steps, points.values, points.times))
                stored.flush()
                os.fsync(stored.fileno())
            draft.replace(index)
        finally:
            draft.unlink(missing_ok=True)
