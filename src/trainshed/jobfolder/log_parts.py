"""Reads a log across the files that `agent.capped_log` keeps it in. Offsets count all that was ever written."""

import contextlib
import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trainshed.agent.capped_log import marks_file, parts_folder
from trainshed.jobfolder.layout import open_plain_file, read_end, remove_tree, size_of
from trainshed.spec.units import describe_size

CHUNK_BYTES = 2**18

_PLACE = re.compile(r"(\d+)-(\d+)", re.ASCII)
_MAX_MARKS_BYTES = 2**24


@dataclass(frozen=True)
class Part:
    path: Path
    start: int
    end: int
    #: Line breaks before its start.
    lines_before: int

    def chunks(self, start: int, end: int) -> Iterator[bytes]:
        """Ends early if the part is deleted meanwhile."""
        position, end = max(start, self.start), min(end, self.end)
        # Not kept open between chunks: a viewer may never ask for the next.
        while position < end and (file := open_plain_file(self.path)) is not None:
            with file:
                chunk = os.pread(file.fileno(), min(CHUNK_BYTES, end - position), position - self.start)
            if not chunk:
                return
            position += len(chunk)
            yield chunk


def list_parts(log: Path) -> list[Part]:
    """The log's own file, then the rest. Output was left out wherever one ends before the next starts."""
    # Names before sizes: a part is complete by the time that the next one has a name.
    names = []
    with contextlib.suppress(OSError):
        names = [] if parts_folder(log).is_symlink() else os.listdir(parts_folder(log))
    places = sorted((int(match[1]), int(match[2]), match[0]) for match in map(_PLACE.fullmatch, names) if match)
    # A supervisor that crashes writes its traceback to the log's own file.
    parts = [Part(log, 0, min(size_of(log), places[0][0]) if places else size_of(log), 0)]
    for start, lines, name in places:
        if size_bytes := size_of(path := parts_folder(log) / name):
            parts.append(Part(path, start, start + size_bytes, lines))
    return parts


def read_marks(log: Path) -> list[tuple[int, int]]:
    """Offsets in the log's own file, each with the line breaks before it."""
    lines = read_end(marks_file(log), _MAX_MARKS_BYTES).decode(errors="replace").split("\n")[:-1]
    return [(int(match[1]), int(match[2])) for match in map(_PLACE.fullmatch, lines) if match]


def gap_line(left_out_bytes: int) -> str:
    size = describe_size(left_out_bytes)
    return f"[Trainshed left out {size} here. A log keeps its beginning and its end, within the server's max_log_size.]"


def kept_bytes(log: Path) -> int:
    return sum(part.end - part.start for part in list_parts(log))


def log_end(log: Path, max_bytes: int) -> bytes:
    """The last bytes, from after the gap if there is one."""
    parts = list_parts(log)
    end = position = parts[-1].end
    pieces: list[bytes] = []
    while parts and parts[-1].end == position:
        part = parts.pop()
        pieces[:0] = part.chunks(end - max_bytes, end)
        position = part.start
    return b"".join(pieces)


def remove_log(log: Path) -> None:
    remove_tree(parts_folder(log))
    with contextlib.suppress(IsADirectoryError):  # which a pod can put there
        log.unlink(missing_ok=True)
