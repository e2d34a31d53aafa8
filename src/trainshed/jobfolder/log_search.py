"""Finds text in a log. One call reads a bounded part of it, and says where the next is to carry on."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trainshed.jobfolder.lines import MAX_LINE_BYTES, MAX_SHOWN_CHARACTERS, render, shorten
from trainshed.jobfolder.pages import Stretch, list_stretches

_MAX_READ_BYTES = 2**26
_CHARACTERS_BEFORE = 200
#: Of a line that is searched in pieces, so much is looked at twice. It is more than the longest text to find.
_OVERLAP_BYTES = 2**12


@dataclass(frozen=True)
class Matches:
    #: By number.
    lines: dict[int, str]
    #: None at the log's end.
    next_line: int | None
    total_lines: int


def search(path: Path, text: str, start: int, count: int) -> Matches:
    """The lines from `start` that hold the text as they are shown, in either case."""
    stretches, wanted = list_stretches(path), text.lower()
    found: dict[int, str] = {}
    read_bytes, total_lines = 0, stretches[-1].last_line
    for first, block in (each for stretch in stretches for each in _blocks(stretch, start)):
        if read_bytes >= _MAX_READ_BYTES and first > start:
            return Matches(found, first + (first in found), total_lines)
        read_bytes += len(block)
        if wanted.encode() in block.lower() if wanted.isascii() else wanted in block.decode(errors="replace").lower():
            for number, line in enumerate(map(render, block.split(b"\n")), first):
                if number not in found and (place := line.lower().find(wanted)) >= 0:
                    if len(found) == count:
                        return Matches(found, number, total_lines)
                    is_far = place + len(wanted) > MAX_SHOWN_CHARACTERS
                    found[number] = shorten(f"…{line[place - _CHARACTERS_BEFORE :]}" if is_far else line)
    return Matches(found, None, total_lines)


def _blocks(stretch: Stretch, start: int) -> Iterator[tuple[int, bytes]]:
    """Whole lines, or pieces of a huge one, with the number of the first."""
    if start > stretch.last_line:
        return
    number, rest = max(start, stretch.first_line), b""
    for chunk in stretch.chunks(stretch.offset_of(number)):
        block, has_break, rest = (rest + chunk).rpartition(b"\n")
        if has_break:
            yield number, block
            number += block.count(b"\n") + 1
        elif len(rest) > MAX_LINE_BYTES:
            yield number, rest
            rest = rest[-_OVERLAP_BYTES:]
    if rest:
        yield number, rest
