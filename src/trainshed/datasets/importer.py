"""Imports a user's file: reads its rows, checks them, and writes canonical JSON Lines."""

import hashlib
import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from trainshed.datasets.detection import KNOWN_KEYS, detect_layout, take_sample
from trainshed.datasets.formats import DataFile, recognise
from trainshed.datasets.layout import STAGES, Column, Layout, fields_of
from trainshed.datasets.mapping import check_parts, mapped_layout, mentioned_keys
from trainshed.datasets.notes import Notes
from trainshed.datasets.records import build_record
from trainshed.datasets.rows import InvalidRow, Row, shown
from trainshed.datasets.values import encode_line
from trainshed.spec.errors import InvalidInput

_PROBLEMS_TO_SHOW = 20


@dataclass(frozen=True)
class Imported:
    records: int
    skipped: int
    stages: tuple[str, ...]  # those of sft, dpo, kto, rm and ppo that the records suit
    file_format: str  # csv, tsv, json or jsonl
    form: str
    sha256: str  # of the canonical file
    problems: tuple[str, ...]  # the first skipped rows, each with its line and cause
    notes: tuple[str, ...]


def import_file(
    source: Path,
    destination: Path,
    *,
    filename: str,
    mapping: Mapping[str, str],
    skip_invalid: bool,
    skipped_file: Path,
) -> Imported:
    """Streams the records of `source`, which the user calls `filename`, to `destination`.

    A file with an invalid row is refused, unless `skip_invalid`: then each such row is listed in `skipped_file`.
    Every refusal is an `InvalidInput`, after which the caller removes both files.
    """
    check_parts(mapping)
    file = recognise(source, filename, mentioned_keys(mapping) if mapping else KNOWN_KEYS)
    notes = Notes()
    layout = _layout(file, filename, mapping, notes)
    with ExitStack() as stack:
        output = stack.enter_context(destination.open("wb"))
        skips = _Skips(file.format, stack.enter_context(skipped_file.open("wb")) if skip_invalid else None)
        records = _convert(stack.enter_context(closing(file.rows(notes))), layout, output, skips, notes)
    if not records or (skips.count and not skip_invalid):
        raise _refusal(filename, records, skips)
    with destination.open("rb") as written:
        sha256 = hashlib.file_digest(written, "sha256").hexdigest()
    return Imported(
        records=records,
        skipped=skips.count,
        stages=STAGES[layout.kind],
        file_format=file.format,
        form=layout.form,
        sha256=sha256,
        problems=tuple(skips.first),
        notes=notes.sentences(),
    )


@dataclass
class _Skips:
    file_format: str
    log: BinaryIO | None
    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, row: Row, cause: str) -> None:
        self.count += 1
        if len(self.first) < _PROBLEMS_TO_SHOW:
            # A JSON document may be all on one line.
            place = f"line {row.line}, record {row.record}" if self.file_format == "json" else f"line {row.line}"
            self.first.append(f"{place}: {cause}")
        if self.log:
            self.log.write(json.dumps({"line": row.line, "record": row.record, "cause": cause}).encode() + b"\n")


def _layout(file: DataFile, filename: str, mapping: Mapping[str, str], notes: Notes) -> Layout:
    with closing(file.rows(Notes())) as rows:
        sample = take_sample(rows)
    if not sample.columns:
        # No row can be read. Any layout will do to go through them and collect the causes.
        return Layout("prompts", "prompts", prompt=Column("prompt", "prompt"))
    return mapped_layout(mapping, sample.columns, notes) if mapping else detect_layout(sample, filename)


def _convert(rows: Iterable[Row], layout: Layout, output: BinaryIO, skips: _Skips, notes: Notes) -> int:
    records = 0
    for row in rows:
        try:
            if row.problem:
                raise InvalidRow(row.problem)
            fields = fields_of(row.value)
            output.write(encode_line(build_record(fields, layout, notes)))
        except InvalidRow as error:
            skips.add(row, str(error))
            continue
        records += 1
        for name in fields.unread():
            notes.add("Columns not used", shown(name))
    return records


def _refusal(filename: str, records: int, skips: _Skips) -> InvalidInput:
    if not skips.count:
        return InvalidInput(
            f"{filename} holds no records. A table needs a header and at least one row below it.",
            code="no_records",
            field="file",
        )
    listed = "".join(f"\n  {problem}" for problem in skips.first)
    if skips.count > len(skips.first):
        listed += f"\n  and {skips.count - len(skips.first):,} more"
    if not records:
        return InvalidInput(
            f"{filename} has no usable row ({skips.count:,} invalid):{listed}\n"
            "Correct the file, or choose other columns with --map; --skip-invalid would leave nothing.",
            code="no_records",
            field="file",
        )
    return InvalidInput(
        f"{skips.count:,} of the {records + skips.count:,} rows in {filename} cannot be used:{listed}\n"
        f"Correct the file, or add --skip-invalid to import the other {records:,}.",
        code="invalid_rows",
        field="file",
    )
