"""Reads what an evaluation, or a fine-tune's checkpoints, were scored. The job wrote it, so none of it is trusted."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, BinaryIO

from pydantic_core import from_json

from trainshed.agent.beneath import open_beneath
from trainshed.jobfolder.layout import JobFolder
from trainshed.spec.confusion import ConfusionMatrix, ConfusionSummary
from trainshed.spec.report import Sample

_MAX_REPORT_BYTES = 2**23
_MAX_SAMPLE_BYTES = _MAX_MATRIX_BYTES = 2**24
_MAX_MATRICES = 10_000
_MATRIX_FILE = re.compile(r"(model|baseline|step-([0-9]{1,12}))\.json")
_FOLDER = "output/confusion"


def read_report(folder: JobFolder) -> dict[str, Any]:
    """Like the other readers here, it raises OSError or ValueError for a file that is missing or damaged."""
    report = _read_object(folder, folder.relative(folder.report), _MAX_REPORT_BYTES)
    report.pop("format", None)
    return report


def read_samples(folder: JobFolder, offset: int = 0) -> Iterator[tuple[Sample, int]]:
    """Each with the offset of the next."""
    with _open(folder, "output/samples.jsonl") as file:
        file.seek(offset)
        while line := file.readline(_MAX_SAMPLE_BYTES):
            offset += len(line)
            yield Sample.model_validate(_parse(line)), offset


def list_matrices(folder: JobFolder, *, with_paths: bool) -> list[ConfusionSummary]:
    names = []
    with suppress(OSError):
        descriptor = open_beneath(str(folder.path), _FOLDER, is_folder=True)
        try:
            with os.scandir(descriptor) as entries:
                names = [entry.name for _, entry in zip(range(2 * _MAX_MATRICES), entries, strict=False)]
        finally:
            os.close(descriptor)
    found = [
        ConfusionSummary(
            name=match[1],
            step=match[2] and int(match[2]),
            image=f"{_FOLDER}/{match[1]}.svg",
            image_path=str(folder.path / _FOLDER / f"{match[1]}.svg") if with_paths else None,
        )
        for match in filter(None, map(_MATRIX_FILE.fullmatch, names))
    ]
    return sorted(found, key=lambda each: (each.step or 0, each.name != "model"))


def read_matrix(folder: JobFolder, summary: ConfusionSummary) -> ConfusionMatrix:
    data = _read_object(folder, f"{_FOLDER}/{summary.name}.json", _MAX_MATRIX_BYTES)
    return ConfusionMatrix.model_validate(data | summary.model_dump())


def _read_object(folder: JobFolder, path: str, max_bytes: int) -> dict[str, Any]:
    with _open(folder, path) as file:
        return _parse(file.read(max_bytes))


def _parse(content: bytes) -> dict[str, Any]:
    # pydantic's reader, which refuses deep nesting and halves of characters. A reply could carry neither.
    if not isinstance(data := from_json(content, allow_inf_nan=False), dict):
        raise ValueError("not an object")
    return data


def _open(folder: JobFolder, path: str) -> BinaryIO:
    return open(open_beneath(str(folder.path), path), "rb")
