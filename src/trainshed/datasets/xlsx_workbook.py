"""Streams an .xlsx file.

calamine gives no number formats and holds a whole sheet in memory. openpyxl holds every string in memory, leaves
`_x000D_` in the text, and cannot tell an empty cell from a formula that was never calculated.
"""

import errno
import os
import posixpath
import re
import zipfile
import zlib
from array import array
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from typing import IO
from xml.etree.ElementTree import Element, ParseError, iterparse

from trainshed.datasets import limits
from trainshed.datasets.cell_text import format_code, number_text
from trainshed.datasets.decoding import damaged
from trainshed.datasets.rows import Unusable
from trainshed.datasets.workbook import Cell, Merge, SheetRow
from trainshed.spec.errors import InvalidInput

_ESCAPE = re.compile(r"_x([0-9A-Fa-f]{4})_")
_MERGE = re.compile(rb"""<(?:\w+:)?mergeCell ref=["']([A-Z]{1,3})([0-9]{1,7}):[A-Z]{1,3}([0-9]{1,7})["']""")
_COLUMN_LETTERS = re.compile(r"[A-Z]{1,3}")
_NOT_CALCULATED = Unusable("is a formula that was never calculated; open the workbook in Excel and save it")


class XlsxWorkbook:
    def __init__(self, file: IO[bytes], scratch: IO[bytes]) -> None:
        """The workbook's strings are kept in the empty file `scratch`."""
        with _reading():
            self._archive = zipfile.ZipFile(file)
            # zipfile reads no more of a member than it declares.
            if sum(member.file_size for member in self._archive.infolist()) > limits.MAX_FILE_BYTES:
                raise limits.file_too_large()
            main = self._main_part()
            parts = self._related(main)
            self._paths: dict[str, str] = {}
            self.sheets: dict[str, bool] = {}
            for sheet in self._elements(main, "sheet"):
                kind, path = parts[{_local(key): value for key, value in sheet.items()}["id"]]
                if kind == "worksheet":
                    self._paths[sheet.attrib["name"]] = path
                    self.sheets[sheet.attrib["name"]] = sheet.get("state", "visible") == "visible"
            self._from_1904 = any(_is_set(each, "date1904") for each in self._elements(main, "workbookPr"))
            by_kind = dict(parts.values())
            self._formats = self._read_formats(by_kind["styles"]) if "styles" in by_kind else []
            self._strings, self._offsets = scratch, array("Q", [0])
            if "sharedStrings" in by_kind:
                self._read_strings(by_kind["sharedStrings"])

    def rows(self, sheet: str) -> Generator[SheetRow, None, None]:
        with _reading():
            number = 0
            for row in self._elements(self._paths[sheet], "row"):
                number, column, cells = int(row.get("r", number + 1)), -1, {}
                for cell in row:
                    if _local(cell.tag) == "c":
                        column = _column(cell.attrib["r"]) if "r" in cell.attrib else column + 1
                        cells[column] = self._cell(cell)
                yield SheetRow(number, cells, _is_set(row, "hidden"), any(cell.get("t") == "e" for cell in row))

    def merges(self, sheet: str) -> set[Merge]:
        """They follow the rows, and a search for them takes a small part of the time that parsing does."""
        found, tail = set(), b""
        with _reading(), self._archive.open(self._paths[sheet]) as part:
            while chunk := part.read(2**20):
                for column, first, last in _MERGE.findall(tail + chunk):
                    found.add(Merge(int(first), int(last), _column(column.decode())))
                tail = chunk[-100:]
        return found

    def _cell(self, cell: Element) -> Cell:
        kind, children = cell.get("t", "n"), {_local(child.tag): child for child in cell}
        if "is" in children:
            return _rich_text(children["is"])
        value = children["v"].text if "v" in children else None
        if not value:
            return _NOT_CALCULATED if "f" in children and not (kind == "str" and "v" in children) else ""
        if kind == "s":
            start, end = self._offsets[abs(int(value))], self._offsets[abs(int(value)) + 1]
            return os.pread(self._strings.fileno(), end - start, start).decode(errors="surrogatepass")
        if kind == "b":
            return "TRUE" if value in ("1", "true") else "FALSE"
        if kind == "n":
            code = self._formats[int(cell.get("s", 0))] if self._formats else "General"
            return number_text(float(value), code, dates_from_1904=self._from_1904)
        # A date in ISO 8601, as strict Open XML stores it; a formula's text; or an error, such as #N/A.
        return value.removesuffix("T00:00:00").replace("T", " ") if kind == "d" else _unescape(value)

    def _main_part(self) -> str:
        is_package = "_rels/.rels" in self._archive.namelist()
        main = dict(self._related("").values()).get("officeDocument", "") if is_package else ""
        if not posixpath.basename(main).startswith("workbook") or not main.endswith(".xml"):
            raise InvalidInput(
                "The file is a ZIP archive, or a document that is not an Excel workbook (.xlsx). "
                "Unpack the archive, or save the sheet as .xlsx or CSV.",
                code="unsupported_format",
                field="file",
            )
        return main

    def _related(self, path: str) -> dict[str, tuple[str, str]]:
        """The kind and the path of each part that the part at `path` refers to, by id."""
        folder, name = posixpath.split(path)
        return {
            link.attrib["Id"]: (
                posixpath.basename(link.attrib["Type"]),
                posixpath.normpath(posixpath.join("/", folder, link.attrib["Target"])).lstrip("/"),
            )
            for link in self._elements(posixpath.join(folder, "_rels", f"{name}.rels"), "Relationship")
        }

    def _read_formats(self, path: str) -> list[str | None]:
        """The number format of each cell style."""
        custom = {
            int(each.attrib["numFmtId"]): each.get("formatCode")
            for formats in self._elements(path, "numFmts")
            for each in formats
        }
        ids = [int(style.get("numFmtId", 0)) for styles in self._elements(path, "cellXfs") for style in styles]
        return [format_code(format_id, custom.get(format_id)) for format_id in ids]

    def _read_strings(self, path: str) -> None:
        for item in self._elements(path, "si"):
            size_bytes = self._strings.write(_rich_text(item).encode(errors="surrogatepass"))
            self._offsets.append(self._offsets[-1] + size_bytes)
        self._strings.flush()

    def _elements(self, path: str, name: str) -> Iterator[Element]:
        """Each whole element called `name`. Nothing else stays in memory."""
        open_elements: list[Element] = []
        wanted = None
        with self._archive.open(path) as part:
            for event, element in iterparse(part, ("start", "end")):
                if wanted is not None and element is not wanted:
                    continue
                if event == "start":
                    open_elements.append(element)
                    wanted = element if _local(element.tag) == name else None
                    continue
                if wanted is not None:
                    yield wanted
                wanted = None
                open_elements.pop()
                if open_elements:
                    open_elements[-1].remove(element)


@contextmanager
def _reading() -> Iterator[None]:
    try:
        yield
    # zipfile raises RuntimeError for an encrypted member, and NotImplementedError for an unknown compression.
    except (zipfile.BadZipFile, zlib.error, EOFError, ParseError, LookupError, ValueError, RuntimeError) as error:
        raise damaged("Excel workbook", error) from None
    except OSError as error:
        # A damaged archive may send zipfile to seek before the start of the file.
        if error.errno not in (None, errno.EINVAL):
            raise
        raise damaged("Excel workbook", error) from None


def _rich_text(item: Element) -> str:
    """The text of all runs. `rPh` holds the pronunciation of Japanese text, which the cell does not show."""
    runs = (run for run in item if _local(run.tag) != "rPh")
    return _unescape("".join(part.text or "" for run in runs for part in run.iter() if _local(part.tag) == "t"))


def _unescape(text: str) -> str:
    """XML cannot hold control characters, so Excel writes a carriage return as _x000D_."""
    if "_x" not in text:
        return text
    text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")  # joins an emoji's halves


def _column(reference: str) -> int:
    letters = _COLUMN_LETTERS.match(reference)
    if letters is None:
        raise ValueError(f"{reference!r} names no cell")
    return sum((ord(letter) - ord("A") + 1) * int(26**place) for place, letter in enumerate(reversed(letters[0]))) - 1


def _local(name: str) -> str:
    """Without its namespace, which differs between strict and transitional Open XML."""
    return name.rpartition("}")[2]


def _is_set(element: Element, attribute: str) -> bool:
    return element.get(attribute) in ("1", "true")
