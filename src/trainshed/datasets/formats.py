"""Which format a file has, and the reader for it. The content decides; the name only breaks ties."""

import re
from collections.abc import Callable, Generator, Iterator, Set
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from tempfile import TemporaryFile
from typing import TextIO

from trainshed.datasets.csv_header import find_header
from trainshed.datasets.csv_reader import read_csv
from trainshed.datasets.decoding import BOM, open_bytes, open_text, unpacked
from trainshed.datasets.json_reader import is_json_lines, read_json, read_json_lines
from trainshed.datasets.limits import MAX_RECORD_CHARS
from trainshed.datasets.notes import Notes
from trainshed.datasets.rows import Row
from trainshed.datasets.sheet_reader import choose_sheet, read_sheet
from trainshed.datasets.workbook import Workbook
from trainshed.spec.errors import InvalidInput

# The longest first record, and the start of what follows it.
_HEAD_CHARS = MAX_RECORD_CHARS + 2**16
_FORMAT_BY_MAGIC = {b"PAR1\x15": "parquet", b"PK\x03\x04": "xlsx", b"\xd0\xcf\x11\xe0": "xls"}


@dataclass(frozen=True)
class DataFile:
    format: str  # csv, tsv, json, jsonl, parquet, xlsx or xls
    rows: Callable[[Notes], Generator[Row, None, None]]  # reads the file from its start
    sheet: str | None = None

    def place(self, row: Row) -> str:
        if self.format in _FORMAT_BY_MAGIC.values():
            return f"row {row.line}"
        # A JSON document may be all on one line.
        return f"line {row.line}, record {row.record}" if self.format == "json" else f"line {row.line}"


@contextmanager
def open_file(
    source: Path, scratch: Path, *, filename: str, sheet: str | None, wanted_columns: Set[str], notes: Notes
) -> Iterator[DataFile]:
    """`scratch` is a folder that the caller removes. The libraries for Parquet and Excel are loaded only for them."""
    with open_bytes(source) as content:
        head = content.read(8)
    kind = next((kind for magic, kind in _FORMAT_BY_MAGIC.items() if head.startswith(magic)), None)
    if sheet is not None and kind not in ("xlsx", "xls"):
        message = f"{filename} is not an Excel workbook, so it has no sheets. Leave out --sheet."
        raise InvalidInput(message, code="unknown_sheet", field="sheet")
    if kind is None:
        yield _text_file(source, filename, wanted_columns)
        return
    path = unpacked(source, scratch / "unpacked")
    if kind == "parquet":
        from trainshed.datasets.parquet_reader import read_parquet

        yield DataFile(kind, lambda _: read_parquet(path))
        return
    with _open_workbook(kind, path, scratch) as book:
        name = choose_sheet(book, sheet, wanted_columns, notes)
        yield DataFile(kind, partial(read_sheet, book, name, wanted_columns), name)


@contextmanager
def _open_workbook(kind: str, path: Path, scratch: Path) -> Iterator[Workbook]:
    if kind == "xls":
        from trainshed.datasets.xls_workbook import XlsWorkbook

        yield XlsWorkbook(path)
    else:
        from trainshed.datasets.xlsx_workbook import XlsxWorkbook

        with path.open("rb") as file, TemporaryFile(dir=scratch) as strings:
            yield XlsxWorkbook(file, strings)


def _text_file(source: Path, filename: str, wanted_columns: Set[str]) -> DataFile:
    with open_text(source) as text:
        head = text.read(_HEAD_CHARS).lstrip(BOM)
    if not head.strip():
        raise InvalidInput(f"{filename} is empty. Add a file that holds records.", code="no_records", field="file")
    if re.match(r"\s*<(!doctype|html|\?xml)", head, re.IGNORECASE):
        raise InvalidInput(
            f"{filename} is a web page or XML. Download the raw data, or save it as CSV, JSON or JSON Lines.",
            code="unsupported_format",
            field="file",
        )
    suffix = PurePosixPath(filename.lower().removesuffix(".gz")).suffix
    if _is_json(head, suffix):
        kind, read = ("jsonl", read_json_lines) if is_json_lines(head) else ("json", read_json)
        return DataFile(kind, lambda _: _read_text(source, read))
    header = find_header(head, wanted_columns, prefer_tabs=suffix == ".tsv")
    kind = "tsv" if header.delimiter == "\t" else "csv"
    return DataFile(kind, lambda notes: _read_text(source, lambda text: read_csv(text, header, notes)))


def _read_text(source: Path, read: Callable[[TextIO], Iterator[Row]]) -> Generator[Row, None, None]:
    with open_text(source) as text:
        yield from read(text)


def _is_json(head: str, suffix: str) -> bool:
    if suffix in (".csv", ".tsv"):
        # A table's title may start with a bracket, but not with an object's first key.
        return bool(re.match(r'[\s\[]*\{\s*"', head))
    if suffix in (".json", ".jsonl", ".ndjson"):
        return bool(re.search(r"^[ \t]*[\[{]", head, re.MULTILINE)) or head.lstrip()[0] in "[{"
    return head.lstrip()[0] in "[{"
