"""Imports a user's file: reads its rows, checks them, and writes canonical JSON Lines."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any, BinaryIO

from trainshed.datasets import limits
from trainshed.datasets.detection import KNOWN_KEYS, detect_layout, take_sample
from trainshed.datasets.formats import DataFile, open_file
from trainshed.datasets.layout import STAGES, Column, Layout, fields_of
from trainshed.datasets.mapping import check_parts, mapped_layout, mentioned_keys
from trainshed.datasets.notes import Notes
from trainshed.datasets.records import build_record
from trainshed.datasets.rows import InvalidRow, Row, shown
from trainshed.datasets.statistics import Survey
from trainshed.datasets.values import encode_line
from trainshed.spec.errors import InvalidInput

#: The files that an import leaves in its folder.
RECORDS, SKIPPED = "records", "skipped"

_PROBLEMS_TO_SHOW = 20


@dataclass(frozen=True)
class Options:
    filename: str  # as the user knows the file
    mapping: Mapping[str, str] = field(default_factory=dict)
    instruction: str | None = None
    sheet: str | None = None
    skip_invalid: bool = False


@dataclass(frozen=True)
class Imported:
    records: int
    skipped: int
    stages: Sequence[str]  # those of sft, dpo, kto, rm and ppo that the records suit
    task: str  # the one that the records look like
    file_format: str
    sheet: str | None
    form: str
    sha256: str  # of the canonical file
    skipped_sha256: str | None  # of the list of skipped rows, if any were
    problems: Sequence[str]  # the first skipped rows, each with its place and cause
    notes: Sequence[str]
    statistics: Mapping[str, Any]


def import_file(source: Path, folder: Path, options: Options) -> Imported:
    """Streams the records of `source` to RECORDS in `folder`, which the caller removes with all else that it holds.

    A file with an invalid row is refused, unless `skip_invalid`: then each such row is listed in SKIPPED.
    Every refusal is an `InvalidInput`.
    """
    notes = Notes()
    with (
        opened(source, folder, options, notes) as file,
        (folder / RECORDS).open("wb") as output,
        (folder / SKIPPED).open("wb") as log,
        TemporaryFile(dir=folder) as scratch,
    ):
        layout = layout_of(file, options, notes)
        skips, survey = Skips(file, log if options.skip_invalid else None), Survey(scratch)
        with closing(file.rows(notes)) as rows:
            records = convert(rows, layout, output, skips, survey, notes)
        if not records or (skips.count and not options.skip_invalid):
            raise _refusal(options.filename, records, skips)
        statistics = survey.statistics()
    return Imported(
        records=records,
        skipped=skips.count,
        stages=STAGES[layout.kind],
        task=survey.task(written_as_chat=layout.messages is not None),
        file_format=file.format,
        sheet=file.sheet,
        form=layout.form,
        sha256=_sha256(folder / RECORDS),
        skipped_sha256=_sha256(folder / SKIPPED) if skips.count else None,
        problems=tuple(skips.first),
        notes=notes.sentences(),
        statistics=statistics,
    )


@dataclass
class Skips:
    file: DataFile
    log: BinaryIO | None
    count: int = 0
    first: list[str] = field(default_factory=list)

    def add(self, row: Row, cause: str) -> int:
        """Returns the number of bytes written."""
        self.count += 1
        if len(self.first) < _PROBLEMS_TO_SHOW:
            self.first.append(f"{self.file.place(row)}: {cause}")
        if self.log is None:
            return 0
        return self.log.write(json.dumps({"line": row.line, "record": row.record, "cause": cause}).encode() + b"\n")


def opened(source: Path, folder: Path, options: Options, notes: Notes) -> AbstractContextManager[DataFile]:
    check_parts(options.mapping)
    wanted = mentioned_keys(options.mapping) if options.mapping else KNOWN_KEYS
    return open_file(source, folder, filename=options.filename, sheet=options.sheet, wanted_columns=wanted, notes=notes)


def layout_of(file: DataFile, options: Options, notes: Notes) -> Layout:
    with closing(file.rows(Notes())) as rows:
        sample = take_sample(rows)
    if not sample.columns:
        # No row can be read. Any layout will do to go through them and collect the causes.
        return Layout("prompts", "prompts", prompt=Column("prompt", "prompt"))
    if options.mapping:
        layout = mapped_layout(options.mapping, sample.columns, notes)
    else:
        layout = detect_layout(sample, options.filename)
    return replace(layout, instruction=options.instruction)


def convert(rows: Iterable[Row], layout: Layout, output: BinaryIO, skips: Skips, survey: Survey, notes: Notes) -> int:
    records = stored_bytes = 0
    for row in rows:
        if row.record > limits.MAX_ROWS:
            raise limits.too_many_rows()
        if stored_bytes > limits.MAX_STORED_BYTES:
            raise limits.too_much_to_store()
        try:
            if row.problem:
                raise InvalidRow(row.problem)
            fields = fields_of(row.value)
            record = build_record(fields, layout, notes)
            line = encode_line(record)
        except InvalidRow as error:
            stored_bytes += skips.add(row, str(error))
            continue
        records += 1
        stored_bytes += output.write(line)
        survey.add(record, line)
        for name in fields.unread():
            notes.add("Columns not used", shown(name))
    return records


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _refusal(filename: str, records: int, skips: Skips) -> InvalidInput:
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
