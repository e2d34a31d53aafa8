"""A raw log -> lines as a terminal would show them, read in bounded pieces while the log grows."""

import codecs
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from trainshed.jobfolder.layout import open_plain_file, size_of

#: A longer line is delivered as several.
MAX_LINE_BYTES = 2**20
#: For a live line and for a preview's lines, which are there to be looked at.
MAX_SHOWN_CHARACTERS = 4000

_CHUNK_BYTES = 2**18
_MAX_TAIL_BYTES = 2**26


class LineReader:
    def __init__(self, path: Path, offset: int = 0) -> None:
        self._path = path
        self._position = offset
        self._unfinished = b""

    @property
    def offset(self) -> int:
        """Where a new reader would carry on, repeating no finished line."""
        return self._position - len(self._unfinished)

    @property
    def live(self) -> str | None:
        """The unfinished line. Half a character at its end is held back until the rest arrives."""
        decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        return _shorten(decoder.decode(self._unfinished.rstrip(b"\r"))) or None

    def read(self, *, final: bool) -> Iterator[list[str]]:
        """The lines finished in each chunk, up to the log's present size. With `final` the last line ends there."""
        end = size_of(self._path)
        while self._position < end and (chunk := self._read_chunk()):
            yield self._take(chunk)
        if final and self._unfinished:
            last, self._unfinished = self._unfinished, b""
            yield [_render(last)]

    def _read_chunk(self) -> bytes:
        # Not kept open between chunks: a viewer may never ask for the next.
        file = open_plain_file(self._path)
        if file is None:
            return b""
        with file:
            file.seek(self._position)
            return file.read(_CHUNK_BYTES)

    def _take(self, chunk: bytes) -> list[str]:
        self._position += len(chunk)
        *finished, rest = (self._unfinished + chunk).split(b"\n")
        rest = rest[rest.rstrip(b"\r").rfind(b"\r") + 1 :]
        if len(rest) > MAX_LINE_BYTES:
            cut = MAX_LINE_BYTES
            while cut > MAX_LINE_BYTES - 3 and rest[cut] & 0xC0 == 0x80:  # not inside a character
                cut -= 1
            finished.append(rest[:cut])
            rest = rest[cut:]
        self._unfinished = rest
        return [_render(line) for line in finished]


def tail_offset(path: Path, lines: int) -> int:
    """Where the last so many lines begin, looking back 64 MiB at most."""
    end = size_of(path)
    if lines == 0 or (file := open_plain_file(path)) is None:
        return end
    with file:
        position = max(end - 1, 0)  # a final line break starts no new line
        while position > max(end - _MAX_TAIL_BYTES, 0):
            start = max(position - _CHUNK_BYTES, 0)
            file.seek(start)
            chunk = file.read(position - start)
            if (breaks := chunk.count(b"\n")) >= lines:
                return start + len(chunk.rsplit(b"\n", lines)[0]) + 1
            lines -= breaks
            position = start
        return position


def last_lines(path: Path, count: int, *, final: bool) -> list[str]:
    reader = LineReader(path, tail_offset(path, count))
    lines = deque((_shorten(line) for chunk in reader.read(final=final) for line in chunk), maxlen=count)
    if (live := reader.live) is not None:
        lines.append(live)
    return list(lines)


def _render(line: bytes) -> str:
    return line.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="replace")


def _shorten(line: str) -> str:
    return line if len(line) <= MAX_SHOWN_CHARACTERS else line[:MAX_SHOWN_CHARACTERS] + "…"
