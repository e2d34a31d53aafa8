"""Writes a log that keeps its beginning and its end within a size.

The log's own file holds the first half. What follows goes into parts in a folder beside it, each named
OFFSET-LINES for the bytes and line breaks before it, and the oldest part is deleted for each new one. So an offset or
a line number means the same for ever, and no file is rewritten under a reader.
"""

import contextlib
import os
from collections import deque
from pathlib import Path

#: A reader finds any line by counting through at most about so much.
_STRIDE_BYTES = 2**23
_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND


def parts_folder(log: Path) -> Path:
    return log.with_name(f"{log.name}.parts")


def marks_file(log: Path) -> Path:
    """Places in the log's own file, one OFFSET-LINES on each line."""
    return parts_folder(log) / "marks"


class CappedLog:
    """Never raises for a full disk: a job must not die, or block on its pipe, because its log cannot be written."""

    def __init__(self, path: Path, max_bytes: int) -> None:
        self._path = path
        self._descriptor = os.open(path, _APPEND, 0o644)
        self._part_bytes = min(max_bytes // 8, _STRIDE_BYTES)
        self._max_parts = max_bytes // 2 // self._part_bytes
        self._parts: deque[Path] = deque()
        earlier = path.read_bytes()
        self._offset, self._lines = len(earlier), earlier.count(b"\n")
        self._room_bytes = max(max_bytes // 2 - self._offset, 0)
        self._next_mark = _STRIDE_BYTES
        self.lost_bytes = 0

    def write(self, data: bytes) -> None:
        while len(data) > self._room_bytes:
            # A part ends with a line if it can.
            cut = data.rfind(b"\n", 0, self._room_bytes) + 1 or self._room_bytes
            self._append(data[:cut])
            data = data[cut:]
            try:
                self._begin_part()
            except OSError:
                self._room_bytes = 0
                self.lost_bytes += len(data)
                return
        self._append(data)
        if not self._parts and self._offset >= self._next_mark:
            self._next_mark = self._offset + _STRIDE_BYTES
            with contextlib.suppress(OSError):
                parts_folder(self._path).mkdir(exist_ok=True)
                with open(marks_file(self._path), "a") as marks:
                    marks.write(f"{self._offset}-{self._lines}\n")

    def _append(self, data: bytes) -> None:
        written = append(self._descriptor, data)
        self.lost_bytes += len(data) - written
        self._offset += written
        self._room_bytes -= written
        self._lines += data.count(b"\n", 0, written)

    def _begin_part(self) -> None:
        part = parts_folder(self._path) / f"{self._offset}-{self._lines}"
        if part not in self._parts:  # it is, if the disk took nothing since
            if len(self._parts) >= self._max_parts:
                self._parts.popleft().unlink(missing_ok=True)
            part.parent.mkdir(exist_ok=True)
            previous, self._descriptor = self._descriptor, os.open(part, _APPEND, 0o644)
            os.close(previous)
            self._parts.append(part)
        self._room_bytes = self._part_bytes


def append(descriptor: int, data: bytes) -> int:
    """Returns how many bytes the disk took."""
    written = 0
    with contextlib.suppress(OSError):
        while written < len(data):
            written += os.write(descriptor, data[written:])
    return written
