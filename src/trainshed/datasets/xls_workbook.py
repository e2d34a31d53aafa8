"""Reads the .xls files of Excel 97 to 2003, whose sheets have at most 65,536 rows."""

import io
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import xlrd

from trainshed.datasets.cell_text import format_code, number_text
from trainshed.datasets.decoding import damaged
from trainshed.datasets.workbook import Cell, Merge, SheetRow
from trainshed.spec.errors import InvalidInput


class XlsWorkbook:
    def __init__(self, path: Path) -> None:
        with _reading():
            self._book = xlrd.open_workbook(path, logfile=io.StringIO(), formatting_info=True, ragged_rows=True)
            self.sheets: dict[str, bool] = {sheet.name: not sheet.visibility for sheet in self._book.sheets()}

    def rows(self, sheet: str) -> Generator[SheetRow, None, None]:
        with _reading():
            found = self._book.sheet_by_name(sheet)
            for index, cells in enumerate(found.get_rows()):
                hidden = index in found.rowinfo_map and bool(found.rowinfo_map[index].hidden)
                has_error = any(cell.ctype == xlrd.XL_CELL_ERROR for cell in cells)
                yield SheetRow(index + 1, dict(enumerate(map(self._cell, cells))), hidden, has_error)

    def merges(self, sheet: str) -> list[Merge]:
        return [Merge(first + 1, end, column) for first, end, column, _ in self._book.sheet_by_name(sheet).merged_cells]

    def _cell(self, cell: Any) -> Cell:
        if cell.ctype in (xlrd.XL_CELL_NUMBER, xlrd.XL_CELL_DATE):
            format_id = self._book.xf_list[cell.xf_index].format_key
            code = format_code(format_id, self._book.format_map[format_id].format_str)
            return number_text(cell.value, code, dates_from_1904=bool(self._book.datemode))
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return "TRUE" if cell.value else "FALSE"
        return str(xlrd.error_text_from_code[cell.value] if cell.ctype == xlrd.XL_CELL_ERROR else cell.value)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    except MemoryError:
        raise
    # xlrd meets a damaged file with whatever its next line raises.
    except Exception as error:
        # An .xlsx file with a password is wrapped in the same container as an .xls file.
        if "encrypted" in str(error) or "Can't find workbook" in str(error):
            raise InvalidInput(
                "The file is an Excel workbook with a password, or another Office document. "
                "Save the sheet as .xlsx or CSV, without a password.",
                code="unsupported_format",
                field="file",
            ) from None
        raise damaged("Excel workbook", error) from None
