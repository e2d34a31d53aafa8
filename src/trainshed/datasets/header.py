"""Which of a table's first rows is its header, and what its columns are called."""

from collections.abc import Mapping, Sequence, Set
from itertools import dropwhile

from trainshed.datasets.rows import column_key, is_blank

ROWS_TO_JUDGE = 50


def header_line(rows: Mapping[int, Sequence[str]], wanted: Set[str]) -> tuple[int, int]:
    """Given the first rows that hold anything, by line: the header's line, and how many `wanted` keys it names."""
    matches = {line: len(wanted & {column_key(cell) for cell in cells}) for line, cells in rows.items()}
    line = max(rows, key=matches.__getitem__)
    if matches[line] < 2:
        # One familiar word may be data, so then only what looks like a title, a lone cell, is passed over.
        wide_or_wanted = (n for n, cells in rows.items() if matches[n] or sum(bool(c.strip()) for c in cells) > 1)
        line = next(wide_or_wanted, min(rows))
    return line, matches[line]


def column_names(cells: Sequence[str]) -> list[str]:
    named = list(dropwhile(is_blank, reversed(cells)))[::-1]
    return [cell.strip() or unnamed_column(index) for index, cell in enumerate(named)]


def unnamed_column(index: int) -> str:
    return f"column {index + 1}"
