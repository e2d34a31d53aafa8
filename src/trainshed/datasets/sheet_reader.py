"""Rows from one sheet of a workbook. Every cell is the text that it shows."""

from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Set
from contextlib import closing
from itertools import chain, islice

from trainshed.datasets import limits
from trainshed.datasets.header import ROWS_TO_JUDGE, column_names, header_line, unnamed_column
from trainshed.datasets.notes import Notes
from trainshed.datasets.rows import Row, is_blank, mark_repeats, shown
from trainshed.datasets.workbook import Cell, Merge, SheetRow, Workbook
from trainshed.spec.errors import InvalidInput

_SHEETS_TO_LIST = 30


def choose_sheet(book: Workbook, wanted: str | None, wanted_columns: Set[str], notes: Notes) -> str:
    """The sheet with this name or position; without one, the only visible sheet that can be meant."""
    if wanted is None:
        return _evident_sheet(book, wanted_columns, notes)
    names = list(book.sheets)
    by_spelling = {str(position): name for position, name in enumerate(names, 1)}
    by_spelling |= {name.strip().casefold(): name for name in names}
    if found := (wanted if wanted in names else by_spelling.get(wanted.strip().casefold())):
        return found
    raise _refusal(f"The workbook has no sheet {shown(wanted)}. Its sheets are {_listed(names)}.")


def read_sheet(book: Workbook, sheet: str, wanted_columns: Set[str], notes: Notes) -> Generator[Row, None, None]:
    with closing(book.rows(sheet)) as sheet_rows:
        rows = _filled(sheet_rows)
        first = list(islice(rows, ROWS_TO_JUDGE))
        if not first:
            return
        texts = {row.number: _texts(row) for row in first}
        line, _ = header_line(texts, wanted_columns)
        position = [row.number for row in first].index(line)
        for title in first[:position]:
            notes.add("Passed over above the header", f"row {title.number} ({shown(' '.join(_texts(title)).strip())})")
        header, names = first[position].cells, dict(enumerate(column_names(texts[line])))
        merges = (merge for merge in book.merges(sheet) if merge.first_row > line)
        record = 0
        for row in _unmerged(chain(first[position + 1 :], rows), merges):
            if len(header) > 1 and row.cells == header:
                notes.add("Passed over as a repeat of the header", f"row {row.number}")
                continue
            if row.hidden:
                notes.add("Hidden in the sheet, and imported like the others", f"row {row.number}")
            if row.has_error:
                notes.add("A cell shows an error, such as #N/A, which is read as text", f"row {row.number}")
            record += 1
            cells = dict.fromkeys(names, "") | row.cells
            values = mark_repeats((names.get(column) or unnamed_column(column), cells[column]) for column in cells)
            yield Row(row.number, record, values)


def _filled(rows: Iterable[SheetRow]) -> Iterator[SheetRow]:
    """The rows that hold anything, without their empty cells."""
    total_chars = 0
    for row in rows:
        if all(map(is_blank, row.cells.values())):
            continue
        size_chars = sum(len(cell) for cell in row.cells.values() if isinstance(cell, str))
        if size_chars > limits.MAX_RECORD_CHARS:
            raise limits.row_too_large(row.number)
        # A string is stored once, however many cells show it.
        total_chars += size_chars
        if total_chars > limits.MAX_FILE_BYTES:
            raise limits.file_too_large()
        cells = {column: _with_line_feeds(cell) for column, cell in row.cells.items() if cell != ""}
        yield SheetRow(row.number, cells, row.hidden, row.has_error)


def _unmerged(rows: Iterable[SheetRow], merges: Iterable[Merge]) -> Iterator[SheetRow]:
    """A cell that is merged over several rows shows its text beside each of them."""
    starting: dict[int, list[Merge]] = defaultdict(list)
    for merge in merges:
        if merge.last_row > merge.first_row:
            starting[merge.first_row].append(merge)
    spanning: dict[Merge, Cell] = {}
    for row in rows:
        spanning = {merge: cell for merge, cell in spanning.items() if merge.last_row >= row.number}
        spanning |= {merge: row.cells.get(merge.column, "") for merge in starting.get(row.number, ())}
        row.cells.update((merge.column, cell) for merge, cell in spanning.items())
        yield row


def _with_line_feeds(cell: Cell) -> Cell:
    return cell.replace("\r\n", "\n").replace("\r", "\n") if isinstance(cell, str) else cell


def _texts(row: SheetRow) -> list[str]:
    cells = (row.cells.get(column) for column in range(max(row.cells) + 1))
    return [cell if isinstance(cell, str) else "" for cell in cells]


def _evident_sheet(book: Workbook, wanted_columns: Set[str], notes: Notes) -> str:
    """A sheet of notes may lie beside the table. Of two tables, either might be meant."""
    matches = {}
    for name in (name for name, is_visible in book.sheets.items() if is_visible):
        with closing(book.rows(name)) as rows:
            if texts := {row.number: _texts(row) for row in islice(_filled(rows), ROWS_TO_JUDGE)}:
                matches[name] = header_line(texts, wanted_columns)[1]
    if not matches:
        message = "No visible sheet of the workbook holds anything. Add a file that holds records."
        raise InvalidInput(message, code="no_records", field="file")
    candidates = [name for name in matches if matches[name]] or list(matches)
    if len(candidates) > 1 or (len(matches) > 1 and matches[candidates[0]] < min(2, len(wanted_columns))):
        raise _refusal(f"The workbook has several sheets: {_listed(list(matches))}. Choose one with --sheet NAME.")
    for name in matches:
        if name not in candidates:
            notes.add("Sheets not read, as they have none of the columns", shown(name))
    return candidates[0]


def _listed(names: list[str]) -> str:
    return ", ".join(map(shown, names[:_SHEETS_TO_LIST])) + (" and more" if len(names) > _SHEETS_TO_LIST else "")


def _refusal(message: str) -> InvalidInput:
    return InvalidInput(message, code="unknown_sheet", field="sheet")
