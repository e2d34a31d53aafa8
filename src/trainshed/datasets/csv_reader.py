"""Rows from CSV and TSV. Every cell is text, exactly as written."""

import csv
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TextIO

from trainshed.datasets import limits
from trainshed.datasets.csv_header import Header
from trainshed.datasets.decoding import BOM, NOT_UTF8, is_undecoded, numbered_lines
from trainshed.datasets.header import column_names
from trainshed.datasets.notes import Notes
from trainshed.datasets.rows import Row, is_blank, mark_repeats, shown
from trainshed.spec.errors import InvalidInput

_QUOTING_RULE = 'put the whole cell in quotes, and write a quote inside it twice ("")'


@dataclass(frozen=True, slots=True)
class _Cells:
    line: int
    written: list[str]  # the lines of the file that the row takes up
    values: list[str] | None  # None if its quotes make no sense


def read_csv(text: TextIO, header: Header, notes: Notes) -> Iterator[Row]:
    lines = numbered_lines(text)
    for _ in range(header.line - 1):
        number, title = next(lines)
        if title.strip(f"{header.delimiter} \t\n"):
            notes.add("Passed over above the header", f"line {number} ({shown(title.strip())})")
    if header.spaced:
        notes.add("Not read as text", f"the spaces after each {header.delimiter!r} between cells")
    rows = (row for row in _split(lines, header) if row.values is None or not all(map(is_blank, row.values)))
    first = next(rows, None)
    if first is None:
        return
    written_names = _header_cells(first)
    names = column_names(written_names)
    # Some programs end every line with a separator. In a single row, it is more likely a shifted cell.
    widths = {len(names), len(written_names), max(header.usual_width, len(names))}
    record = 0
    for row in rows:
        if row.values and len(names) > 1 and [row.values[0].lstrip(BOM), *row.values[1:]] == written_names:
            notes.add("Passed over as a repeat of the header", f"line {row.line}")
            continue
        record += 1
        if problem := _problem(row, len(names), widths, header.delimiter):
            yield Row(row.line, record, problem=problem)
            continue
        if _may_hide_rows(row, len(names), header.delimiter):
            notes.add(
                "Read as one row, though a stray quote may have joined several",
                f"lines {row.line} to {row.line + len(row.written) - 1}",
            )
        yield Row(row.line, record, mark_repeats(zip(names, row.values or (), strict=False)))


def _split(lines: Iterator[tuple[int, str]], header: Header) -> Iterator[_Cells]:
    start = 0
    written: list[str] = []

    def feed() -> Iterator[str]:
        nonlocal start
        size_chars = 0
        for number, line in lines:
            if not written:
                start, size_chars = number, 0
            size_chars += len(line)
            if size_chars - line.endswith("\n") > limits.MAX_RECORD_CHARS:
                raise limits.record_too_large(start)
            written.append(line)
            yield line

    reader = csv.reader(feed(), delimiter=header.delimiter, skipinitialspace=header.spaced, strict=True)
    while True:
        try:
            values: list[str] | None = next(reader)
        except StopIteration:
            return
        except csv.Error:
            if len(written) > 1:
                raise _unclosed_quote(start, start + len(written) - 1) from None
            values = None
        yield _Cells(start, written, values)
        written = []


def _header_cells(row: _Cells) -> list[str]:
    if is_undecoded("".join(row.written)):
        raise InvalidInput(f"The header, line {row.line}, is {NOT_UTF8}.", code="invalid_encoding", field="file")
    if row.values is None:
        raise InvalidInput(
            f"The header, line {row.line}, has a stray quote: {_QUOTING_RULE}.", code="invalid_csv", field="file"
        )
    return row.values


def _problem(row: _Cells, columns: int, widths: set[int], delimiter: str) -> str | None:
    if any(map(is_undecoded, row.written)):
        return NOT_UTF8
    if row.values is None:
        return f"a quote is out of place; {_QUOTING_RULE}"
    if len(row.values) in widths and all(map(is_blank, row.values[columns:])):
        return None
    culprit = "a line break" if len(row.values) < columns else repr(delimiter)
    cells = "1 cell" if len(row.values) == 1 else f"{len(row.values)} cells"
    return f"{cells} where the header names {columns}; a cell that holds {culprit} needs quotes around it"


def _may_hide_rows(row: _Cells, columns: int, delimiter: str) -> bool:
    """Two stray quotes make a valid cell of all that lies between them. Each of its lines then looks like a row."""
    filled = [line for line in row.written if line.strip()]
    return columns > 1 and len(filled) > 1 and all(line.count(delimiter) >= columns - 1 for line in filled)


def _unclosed_quote(first_line: int, last_line: int) -> InvalidInput:
    """There is no telling which of these lines are rows, so they cannot be skipped one by one."""
    return InvalidInput(
        f"A quote in the row at line {first_line} is not closed properly, and swallows everything up to line "
        f"{last_line}. Close or remove it; to keep a quote in the text, {_QUOTING_RULE}.",
        code="invalid_csv",
        field="file",
    )
