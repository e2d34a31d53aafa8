"""Which format a file has, and the reader for it. The content decides; the name only breaks ties."""

import re
from collections.abc import Generator, Set
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from trainshed.datasets.csv_header import Header, find_header
from trainshed.datasets.csv_reader import read_csv
from trainshed.datasets.decoding import BOM, open_text
from trainshed.datasets.json_reader import is_json_lines, read_json, read_json_lines
from trainshed.datasets.limits import MAX_RECORD_CHARS
from trainshed.datasets.notes import Notes
from trainshed.datasets.rows import Row
from trainshed.spec.errors import InvalidInput

# The longest first record, and the start of what follows it.
_HEAD_CHARS = MAX_RECORD_CHARS + 2**16


@dataclass(frozen=True)
class DataFile:
    path: Path
    format: str  # csv, tsv, json or jsonl
    header: Header | None = None

    def rows(self, notes: Notes) -> Generator[Row, None, None]:
        """Reads the file from its start."""
        with open_text(self.path) as text:
            if self.header:
                yield from read_csv(text, self.header, notes)
            else:
                yield from read_json_lines(text) if self.format == "jsonl" else read_json(text)


def recognise(source: Path, filename: str, wanted_columns: Set[str]) -> DataFile:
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
        return DataFile(source, "jsonl" if is_json_lines(head) else "json")
    header = find_header(head, wanted_columns, prefer_tabs=suffix == ".tsv")
    return DataFile(source, "tsv" if header.delimiter == "\t" else "csv", header)


def _is_json(head: str, suffix: str) -> bool:
    if suffix in (".csv", ".tsv"):
        # A table's title may start with a bracket, but not with an object's first key.
        return bool(re.match(r'[\s\[]*\{\s*"', head))
    if suffix in (".json", ".jsonl", ".ndjson"):
        return bool(re.search(r"^[ \t]*[\[{]", head, re.MULTILINE)) or head.lstrip()[0] in "[{"
    return head.lstrip()[0] in "[{"
