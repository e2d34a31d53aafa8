"""Where a table's header is and what separates its cells, judged from the start of the file."""

import csv
import io
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass

from trainshed.datasets.header import ROWS_TO_JUDGE, header_line
from trainshed.datasets.limits import MAX_RECORD_CHARS

_HEAD_CHARS = 2**18

# The csv module has only a process-wide limit, and its default is shorter than a long document.
csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))


@dataclass(frozen=True)
class Header:
    delimiter: str
    line: int
    usual_width: int  # how many cells most rows below it have
    spaced: bool = False  # typed as "a, b, c": the space is part of the separator


def find_header(head: str, wanted: Set[str], *, prefer_tabs: bool) -> Header:
    """The reading that finds most of the `wanted` column keys; failing that, the one with the most even rows."""
    delimiters = "\t,;|" if prefer_tabs else ",\t;|"
    readings = [_reading(head[:_HEAD_CHARS], delimiter, wanted) for delimiter in delimiters]
    return max(readings, key=lambda reading: reading[0])[1]


def _reading(head: str, delimiter: str, wanted: Set[str]) -> tuple[tuple[int, int], Header]:
    rows = _filled_rows(head, delimiter)
    if not rows:
        return (-1, 0), Header(delimiter, 1, 0)
    line, matches = header_line(rows, wanted)
    width = len(rows[line])
    below = [cells for number, cells in rows.items() if number > line]
    widths = Counter(map(len, below))
    even_rows = widths[width] + 1 if width > 1 else 0
    usual_width = max(widths, key=widths.__getitem__, default=width)
    return (matches, even_rows), Header(delimiter, line, usual_width, _is_spaced(rows[line], below))


def _is_spaced(header: list[str], below: list[list[str]]) -> bool:
    """The header and the rows must agree: a space in the rows alone is text, and completions often start with one."""
    spaced_header = len(header) > 1 and all(name.startswith(" ") for name in header[1:])
    return spaced_header and all(cells[1].startswith(" ") for cells in below if len(cells) == len(header) and cells[1])


def _filled_rows(head: str, delimiter: str) -> dict[int, list[str]]:
    """The first rows that hold anything, by the line on which each starts."""
    reader = csv.reader(io.StringIO(head), delimiter=delimiter)
    rows, line = {}, 1
    for cells in reader:
        if any(cell.strip() for cell in cells):
            rows[line] = cells
        if len(rows) == ROWS_TO_JUDGE:
            break
        line = reader.line_num + 1
    return rows
