"""A raw log -> lines as a terminal would show them, read in bounded pieces while the log grows."""

import codecs
from collections.abc import Iterator
from pathlib import Path

from trainshed.jobfolder.log_parts import gap_line, list_parts

#: A longer line is delivered as several.
MAX_LINE_BYTES = 2**20
#: For a live line and for a preview's lines, which are there to be looked at.
MAX_SHOWN_CHARACTERS = 4000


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
        """The unfinished line."""
        return unfinished_text(self._unfinished) or None

    def is_behind(self) -> bool:
        return list_parts(self._path)[-1].end > self._position

    def read(self, *, final: bool) -> Iterator[list[str]]:
        """The lines finished in each chunk, up to the log's present size. With `final` the last line ends there.

        One line stands for whatever the size cap removed before this reader got to it.
        """
        for part in list_parts(self._path):
            for chunk in part.chunks(self._position, part.end):
                lines = self._pass_gap(part.start) if self._position < part.start else []
                yield lines + self._take(chunk)
        if final and self._unfinished:
            last, self._unfinished = self._unfinished, b""
            yield [render(last)]

    def _pass_gap(self, end: int) -> list[str]:
        lines = [render(self._unfinished)] if self._unfinished else []
        lines.append(gap_line(end - self._position))
        self._position, self._unfinished = end, b""
        return lines

    def _take(self, chunk: bytes) -> list[str]:
        self._position += len(chunk)
        whole, has_lines, rest = (self._unfinished + chunk).rpartition(b"\n")
        if b"\r" in whole:
            finished = [*map(render, whole.split(b"\n"))]
        else:  # several times quicker
            finished = whole.decode(errors="replace").split("\n") if has_lines else []
        rest = rest[rest.rstrip(b"\r").rfind(b"\r") + 1 :]
        if len(rest) > MAX_LINE_BYTES:
            cut = MAX_LINE_BYTES
            while cut > MAX_LINE_BYTES - 3 and rest[cut] & 0xC0 == 0x80:  # not inside a character
                cut -= 1
            finished.append(render(rest[:cut]))
            rest = rest[cut:]
        self._unfinished = rest
        return finished


def unfinished_text(line: bytes) -> str:
    """Half a character at its end is held back until the rest arrives."""
    return shorten(codecs.getincrementaldecoder("utf-8")(errors="replace").decode(line.rstrip(b"\r")))


def render(line: bytes) -> str:
    return line.rstrip(b"\r").rpartition(b"\r")[2].decode(errors="replace")


def shorten(line: str) -> str:
    return line if len(line) <= MAX_SHOWN_CHARACTERS else line[:MAX_SHOWN_CHARACTERS] + "…"
