"""Pages of a log by line number. Lines count from 1, and keep their numbers when earlier ones are left out."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from trainshed.jobfolder.lines import render, shorten, unfinished_text
from trainshed.jobfolder.log_parts import Part, gap_line, list_parts, read_marks

#: Enough for the characters that are shown of a line.
_KEPT_LINE_BYTES = 2**14


@dataclass(frozen=True)
class LogPage:
    first_line: int
    lines: list[str]
    #: None at the log's end.
    next_line: int | None
    total_lines: int
    numbers: list[int]


class Stretch:
    """Parts that follow each other without a gap."""

    def __init__(self, parts: list[Part], marks: list[tuple[int, int]], first_free_line: int) -> None:
        self._parts = parts
        self.start, self.end = parts[0].start, parts[-1].end
        # Both sides of a gap may be pieces of one long line, and each needs a number.
        self.first_line = max(parts[0].lines_before + 1, first_free_line)
        places = sorted([*marks, *((part.start, part.lines_before) for part in parts)])
        #: Offsets, each with the number of the line that it lies in.
        self._places = [(offset, self.first_line + lines - parts[0].lines_before) for offset, lines in places]
        offset, self.last_line = self._places[-1]
        self.last_line += sum(chunk.count(b"\n") for chunk in self.chunks(offset))
        self.last_line -= next(self.chunks(self.end - 1), b"\n") == b"\n"

    def offset_of(self, line: int) -> int:
        if line <= self.first_line:
            return self.start
        offset, number = max(place for place in self._places if place[1] < line)
        for chunk in self.chunks(offset):
            if number + (breaks := chunk.count(b"\n")) >= line:
                return offset + len(chunk) - len(chunk.split(b"\n", line - number)[-1])
            offset, number = offset + len(chunk), number + breaks
        return self.end

    def lines(self, first: int, *, final: bool) -> Iterator[tuple[int, str]]:
        number = max(first, self.first_line)
        offset, rest = self.offset_of(number), b""
        while chunk := next(self.chunks(offset), b""):
            *finished, rest = (rest + chunk).split(b"\n")
            for line in finished:
                yield number, shorten(render(line))
                number += 1
            rest = rest[rest.rstrip(b"\r").rfind(b"\r") + 1 :]
            rest = rest[:_KEPT_LINE_BYTES] + rest[_KEPT_LINE_BYTES:][-1:]
            # Only the beginning or the last redrawing of a line is shown, so the middle of a huge one is passed over.
            in_this_line = [place - _KEPT_LINE_BYTES for place, line in self._places if line == number]
            offset = max([offset + len(chunk), *(in_this_line if not finished else ())])
        if text := shorten(render(rest)) if final else unfinished_text(rest):
            yield number, text

    def chunks(self, start: int) -> Iterator[bytes]:
        return itertools.chain.from_iterable(part.chunks(start, self.end) for part in self._parts)


def read_page(path: Path, count: int, *, start: int | None = None, before: int | None = None, final: bool) -> LogPage:
    """From the line `start`, or up to the line `before`, or else the last. A gap is one line, its first."""
    stretches = list_stretches(path)
    total_lines = stretches[-1].last_line
    end = total_lines + 1 if before is None else min(before, total_lines + 1)
    first = _count_back(stretches, end, count) if start is None else start
    lines = itertools.takewhile(lambda line: line[0] < end, _numbered(stretches, first, final))
    page = list(itertools.islice(lines, count + 1))
    next_line = page.pop()[0] if len(page) > count else end if end <= total_lines else None
    return LogPage(
        page[0][0] if page else first,
        [text for _, text in page],
        next_line,
        total_lines,
        [number for number, _ in page],
    )


def tail_offset(path: Path, count: int) -> int:
    """Where the last so many lines begin."""
    stretches = list_stretches(path)
    first = _count_back(stretches, stretches[-1].last_line + 1, count)
    stretch = next(each for each in reversed(stretches) if each.first_line <= first)
    return stretch.offset_of(first) if count else stretches[-1].end


def list_stretches(path: Path) -> list[Stretch]:
    groups: list[list[Part]] = []
    for part in list_parts(path):
        if groups and groups[-1][-1].end == part.start:
            groups[-1].append(part)
        else:
            groups.append([part])
    stretches = [Stretch(groups[0], [mark for mark in read_marks(path) if mark[0] <= groups[0][0].end], 1)]
    for group in groups[1:]:
        stretches.append(Stretch(group, [], stretches[-1].last_line + 2))
    return stretches


def _count_back(stretches: list[Stretch], end: int, count: int) -> int:
    first = end - count
    for earlier, later in reversed(list(itertools.pairwise(stretches))):
        gap = earlier.last_line + 1
        if first < later.first_line and end > gap:
            first -= min(later.first_line, end) - gap - 1
    return max(first, 1)


def _numbered(stretches: list[Stretch], first: int, final: bool) -> Iterator[tuple[int, str]]:
    for stretch, later in itertools.zip_longest(stretches, stretches[1:]):
        if first <= stretch.last_line:
            yield from stretch.lines(first, final=final or later is not None)
        if later is not None and first < later.first_line:
            yield stretch.last_line + 1, gap_line(later.start - stretch.end)
