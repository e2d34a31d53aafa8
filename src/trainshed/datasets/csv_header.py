"""Where a table's header is and what separates its cells, judged from the start of the file."""

import csv
import io
from collections import Counter
from collections.abc import Set
from dataclasses import dataclass

from trainshed.datasets.limits import MAX_RECORD_CHARS
from trainshed.datasets.rows import column_key

_HEAD_CHARS = 2**18
_ROWS_TO_JUDGE = 50

# The csv module has only a process-wide limit, and its default is shorter than a long document.
csv.field_size_limit(max(csv.field_size_limit(), MAX_RECORD_CHARS))


@dataclass(frozen=True)
class Header:
    delimiter: str
    line: int
    usual_width: int  # how many cells most rows below it have


def find_header(head: str, wanted: Set[str], *, prefer_tabs: bool) -> Header:
    """The reading that finds most of the `wanted` column keys; failing that, the one with the most even rows."""
    delimiters = "\t,;|" if prefer_tabs else ",\t;|"
    readings = [_reading(head[:_HEAD_CHARS], delimiter, wanted) for delimiter in delimiters]
    return max(readings, key=lambda reading: reading[0])[1]


def _reading(head: str, delimiter: str, wanted: Set[str]) -> tuple[tuple[int, int], Header]:
    rows = _filled_rows(head, delimiter)
    if not rows:
        return (-1, 0), Header(delimiter, 1, 0)
    matches = {line: len(wanted & {column_key(cell) for cell in cells}) for line, cells in rows.items()}
    line = max(rows, key=matches.__getitem__)
    if matches[line] < 2:
        # One familiar word may be data, so then only what looks like a title, a lone cell, is passed over.
        wide_or_wanted = (n for n, cells in rows.items() if matches[n] or sum(bool(c.strip()) for c in cells) > 1)
        line = next(wide_or_wanted, min(rows))
    width = len(rows[line])
    widths = Counter(len(cells) for number, cells in rows.items() if number > line)
    even_rows = widths[width] + 1 if width > 1 else 0
    return (matches[line], even_rows), Header(delimiter, line, max(widths, key=widths.__getitem__, default=width))


def _filled_rows(head: str, delimiter: str) -> dict[int, list[str]]:
    """The first rows that hold anything, by the line on which each starts."""
    reader = csv.reader(io.StringIO(head), delimiter=delimiter)
    rows, line = {}, 1
    for cells in reader:
        if any(cell.strip() for cell in cells):
            rows[line] = cells
        if len(rows) == _ROWS_TO_JUDGE:
            break
        line = reader.line_num + 1
    return rows
