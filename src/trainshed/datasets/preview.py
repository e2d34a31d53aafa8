"""What an import would make of a file's first rows. Nothing is stored."""

import json
from contextlib import closing
from itertools import islice
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

from trainshed.datasets.detection import Sample, guess_mapping, take_sample
from trainshed.datasets.formats import DataFile
from trainshed.datasets.importer import Options, Skips, convert, layout_of, opened
from trainshed.datasets.layout import LIST_ROW_KEY, STAGES
from trainshed.datasets.notes import Notes
from trainshed.datasets.rows import Row, column_key
from trainshed.datasets.statistics import Survey, shortened
from trainshed.datasets.values import Number, describe
from trainshed.spec.errors import InvalidInput

_ROWS_CHECKED = 10_000
_ROWS_SHOWN = 5
_CELL_CHARS = 200


def preview_file(source: Path, folder: Path, options: Options) -> dict[str, Any]:
    """As `spec.dataset.DatasetPreview` describes it. A file that cannot be read at all is refused."""
    notes = Notes()
    with opened(source, folder, options, notes) as file:
        with closing(file.rows(Notes())) as rows:
            first = list(islice(rows, _ROWS_SHOWN))
        with closing(file.rows(Notes())) as rows:
            sample = take_sample(rows)
        found: dict[str, Any] = {"file_format": file.format, "sheet": file.sheet, "columns": [*sample.columns.values()]}
        found |= {"rows": [_cells(row, sample) for row in first if isinstance(row.value, dict | list)]}
        try:
            return found | _trial(file, folder, options, notes) | {"notes": notes.sentences()}
        except InvalidInput as error:
            if error.field != "mapping":
                raise
            refusal = {"code": error.code, "message": error.message, "field": error.field}
            return found | {"refusal": refusal, "suggested_mapping": guess_mapping(sample)}


def _trial(file: DataFile, folder: Path, options: Options, notes: Notes) -> dict[str, Any]:
    layout, skips = layout_of(file, options, notes), Skips(file, None)
    with TemporaryFile(dir=folder) as output, TemporaryFile(dir=folder) as scratch, closing(file.rows(notes)) as rows:
        survey = Survey(scratch)
        valid = convert(islice(rows, _ROWS_CHECKED), layout, output, skips, survey, notes)
        output.seek(0)
        return {
            "form": layout.form,
            "stages": STAGES[layout.kind],
            "task": survey.task(written_as_chat=layout.messages is not None),
            "records": [shortened(json.loads(line)) for line in islice(output, _ROWS_SHOWN)],
            "valid": valid,
            "invalid": skips.count,
            "problems": skips.first,
            "is_whole": next(rows, None) is None,
        }


def _cells(row: Row, sample: Sample) -> list[str]:
    values = row.value if isinstance(row.value, dict) else {LIST_ROW_KEY: row.value}
    by_key = {column_key(name): value for name, value in values.items()}
    texts = (_text(by_key.get(key)) for key in sample.columns)
    return [text[:_CELL_CHARS].encode(errors="replace").decode() + "..." * (len(text) > _CELL_CHARS) for text in texts]


def _text(value: object) -> str:
    if isinstance(value, str | None):
        return value or ""
    if isinstance(value, Number):
        return value.written
    return json.dumps(value, ensure_ascii=False, default=lambda part: getattr(part, "written", None) or describe(part))
