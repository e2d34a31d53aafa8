"""Datasets."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse, Response

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, PageSize, Who
from trainshed.api.schemas import BINARY, json_body
from trainshed.services import dataset_deletion, dataset_import, dataset_records, datasets
from trainshed.spec.dataset import (
    Dataset,
    DatasetChange,
    DatasetFile,
    DatasetImport,
    DatasetPreview,
    NumberedRecord,
    SkippedRow,
    Task,
)
from trainshed.spec.fields import DatasetReference
from trainshed.spec.replies import Page

router = APIRouter(prefix="/datasets", tags=["datasets"], route_class=DEFERRED)

_JSON_LINES = "application/jsonl"


@router.post("", status_code=201, openapi_extra=json_body(DatasetImport))
def add_dataset(ctx: Ctx, caller: Who, body: JsonBody) -> Dataset:
    """Imports an uploaded file, or one in a storage, as a dataset's next version."""
    return dataset_import.add_dataset(ctx, caller, body)


@router.post("/preview", openapi_extra=json_body(DatasetFile))
def preview_dataset(ctx: Ctx, caller: Who, body: JsonBody) -> DatasetPreview:
    """A file's columns, and what an import would make of its first rows. Nothing is stored."""
    return dataset_import.preview_dataset(ctx, caller, body)


@router.get("")
def list_datasets(ctx: Ctx, caller: Who, task: Task | None = None) -> Page[Dataset]:
    """The newest version of each dataset that the tenant may use, without its statistics."""
    return datasets.list_datasets(ctx, caller, task)


@router.get("/{dataset}")
def get_dataset(ctx: Ctx, caller: Who, dataset: DatasetReference) -> Dataset:
    """By NAME@VERSION, or the newest version of NAME."""
    return datasets.get_dataset(ctx, caller, dataset)


@router.get("/{dataset}/versions")
def list_dataset_versions(ctx: Ctx, caller: Who, dataset: DatasetReference) -> Page[Dataset]:
    """The newest first, without their statistics."""
    return datasets.list_versions(ctx, caller, dataset)


@router.get("/{dataset}/records")
def list_records(
    ctx: Ctx,
    caller: Who,
    dataset: DatasetReference,
    search: Annotated[str, Query(max_length=500)] = "",
    limit: PageSize = 100,
    cursor: str | None = None,
) -> Page[NumberedRecord]:
    """One call searches 64 MiB, so a page may be empty though another follows."""
    return dataset_records.list_records(ctx, caller, dataset, search, limit, cursor)


@router.get("/{dataset}/skipped")
def list_skipped_rows(
    ctx: Ctx, caller: Who, dataset: DatasetReference, limit: PageSize = 100, cursor: str | None = None
) -> Page[SkippedRow]:
    return dataset_records.list_skipped(ctx, caller, dataset, limit, cursor)


@router.patch("/{dataset}", openapi_extra=json_body(DatasetChange))
def change_dataset(ctx: Ctx, caller: Who, dataset: DatasetReference, body: JsonBody) -> Dataset:
    """Changes the task of all its versions, or who may use them."""
    return datasets.change_dataset(ctx, caller, dataset, body)


@router.delete("/{dataset}")
def delete_dataset(ctx: Ctx, caller: Who, dataset: DatasetReference) -> Page[Dataset]:
    """NAME@VERSION, or all versions of NAME, for good. Answers with what was deleted."""
    return dataset_deletion.delete_dataset(ctx, caller, dataset)


@router.get("/{dataset}/export", response_class=Response, responses={200: {"content": {_JSON_LINES: BINARY}}})
def export_dataset(ctx: Ctx, caller: Who, dataset: DatasetReference, skipped: bool = False) -> Response:
    """The canonical records, or with `skipped` the line and cause of every row that was left out."""
    file = datasets.export_file(ctx, caller, dataset, skipped=skipped)
    return FileResponse(file, media_type=_JSON_LINES) if file else Response(media_type=_JSON_LINES)
