"""`client.datasets`."""

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote

from trainshed.client.connection import Connection
from trainshed.client.transfers import upload_file
from trainshed.spec.dataset import (
    Dataset,
    DatasetChange,
    DatasetChoice,
    DatasetFile,
    DatasetImport,
    DatasetPreview,
    NumberedRecord,
    Share,
    SkippedRow,
    Task,
)
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page


class Datasets:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def add(
        self,
        name: str,
        file: str | os.PathLike[str],
        *,
        mapping: Mapping[str, str] | None = None,
        instruction: str | None = None,
        sheet: str | None = None,
        skip_invalid: bool = False,
        task: Task | str | None = None,
        share: Share | str | None = None,
        project: str = "default",
    ) -> Dataset:
        """Imports a file as the dataset's next version. The newest version's own content gives that version again.

        `file` is on this machine, or in one of the tenant's storages: s3://BUCKET/KEY or storage://NAME/PATH.
        """
        body = {
            "name": name,
            "project": project,
            "mapping": dict(mapping or {}),
            "instruction": instruction,
            "sheet": sheet,
            "skip_invalid": skip_invalid,
            "task": task,
            "share": share,
        }
        body = self._with_file(DatasetImport, body, file)
        return self._connection.call(Dataset, "POST", "/datasets", body=body, patience_seconds=None)

    def preview(
        self,
        file: str | os.PathLike[str],
        *,
        mapping: Mapping[str, str] | None = None,
        instruction: str | None = None,
        sheet: str | None = None,
    ) -> DatasetPreview:
        """The file's columns, and what `add` would make of its first rows."""
        body = {"mapping": dict(mapping or {}), "instruction": instruction, "sheet": sheet}
        body = self._with_file(DatasetFile, body, file)
        return self._connection.call(DatasetPreview, "POST", "/datasets/preview", body=body, patience_seconds=None)

    def list(self, *, task: Task | str | None = None) -> Page[Dataset]:
        """The newest version of each that the tenant may use: its own, shared ones and the platform's."""
        query = parse_input(DatasetChange, {"task": task}).model_dump(mode="json", exclude_none=True)
        return self._connection.call(Page[Dataset], "GET", "/datasets", query=query)

    def update(self, dataset: str, *, task: Task | str | None = None, share: Share | str | None = None) -> Dataset:
        """Changes the task of all its versions, or who may use them."""
        return self._connection.call(Dataset, "PATCH", _dataset_path(dataset), body={"task": task, "share": share})

    def get(self, dataset: str) -> Dataset:
        """By NAME@VERSION, or the newest version of NAME."""
        return self._connection.call(Dataset, "GET", _dataset_path(dataset))

    def versions(self, dataset: str) -> Page[Dataset]:
        """The newest first."""
        return self._connection.call(Page[Dataset], "GET", f"{_dataset_path(dataset)}/versions")

    def records(
        self, dataset: str, *, search: str = "", limit: int = 100, cursor: str | None = None
    ) -> Page[NumberedRecord]:
        """A page of a search may be empty though another follows."""
        query = {"search": search, "limit": limit, "cursor": cursor}
        return self._connection.call(Page[NumberedRecord], "GET", f"{_dataset_path(dataset)}/records", query=query)

    def skipped(self, dataset: str, *, limit: int = 100, cursor: str | None = None) -> Page[SkippedRow]:
        query = {"limit": limit, "cursor": cursor}
        return self._connection.call(Page[SkippedRow], "GET", f"{_dataset_path(dataset)}/skipped", query=query)

    def delete(self, dataset: str) -> Page[Dataset]:
        """NAME@VERSION, or all versions of NAME, for good. Returns what was deleted."""
        return self._connection.call_once(Page[Dataset], "DELETE", _dataset_path(dataset))

    def export(self, dataset: str, *, skipped: bool = False) -> Iterator[bytes]:
        """The canonical JSON Lines in chunks; with `skipped`, the line and cause of each row that was left out."""
        with self._connection.open("GET", f"{_dataset_path(dataset)}/export", query={"skipped": skipped}) as response:
            yield from response.iter_bytes()

    def _with_file(
        self, shape: type[DatasetFile], body: dict[str, Any], file: str | os.PathLike[str]
    ) -> dict[str, Any]:
        if isinstance(file, str) and re.match(r"\w{2,}://", file):
            return body | {"source": parse_input(shape, {**body, "source": file}).source}
        body = body | {"filename": Path(file).name.encode(errors="replace").decode()}
        parse_input(shape, {**body, "content": f"sha256:{'0' * 64}"})  # before a long upload
        return body | {
            "content": upload_file(self._connection, Path(file), "file", "the one file that holds the records")
        }


def _dataset_path(dataset: str) -> str:
    return f"/datasets/{quote(parse_input(DatasetChoice, {'dataset': dataset}).dataset)}"
