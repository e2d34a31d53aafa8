"""The model hub."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import FileResponse

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import BINARY, json_body
from trainshed.services import model_import, model_saving, models
from trainshed.spec.model import CheckpointSave, Model, ModelChange, ModelFilter, ModelImport
from trainshed.spec.model_reference import HubReference
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page

router = APIRouter(tags=["models"], route_class=DEFERRED)

_BYTES = "application/octet-stream"


@router.get("/models")
def list_models(
    ctx: Ctx,
    caller: Who,
    type: str | None = None,
    task: Annotated[str | None, Query(description="The ML app.")] = None,
    field: str | None = None,
    architecture: str | None = None,
    owner: str | None = None,
    share: str | None = None,
    scope: Annotated[str | None, Query(description="mine, shared or platform.")] = None,
    suits: Annotated[str | None, Query(description="Those that can be tuned on a dataset of this ML app.")] = None,
    built_on: Annotated[str | None, Query(description="Every version that descends from this model.")] = None,
    search: str | None = None,
    job: Annotated[str | None, Query(description="Every version that this job trained or exported.")] = None,
) -> Page[Model]:
    """The newest version of each model that the caller may use, without its files and its card."""
    wanted = {"type": type, "task": task, "field": field, "architecture": architecture, "owner": owner}
    wanted |= {"share": share, "scope": scope, "suits": suits, "built_on": built_on, "search": search, "job": job}
    return models.list_models(ctx, caller, parse_input(ModelFilter, wanted))


@router.post("/models", status_code=201, openapi_extra=json_body(ModelImport))
def add_model(ctx: Ctx, caller: Who, body: JsonBody) -> Model:
    """Makes uploaded files, or a repository, a model's next version."""
    return model_import.add_model(ctx, caller, body)


@router.post("/models/check", status_code=204, openapi_extra=json_body(ModelImport))
def check_model(ctx: Ctx, caller: Who, body: JsonBody) -> None:
    """Checks the name, the share and the base, before the files are uploaded."""
    model_import.check_model(ctx, caller, body)


@router.post("/jobs/{job_id}/models", status_code=201, openapi_extra=json_body(CheckpointSave))
def save_checkpoint(ctx: Ctx, caller: Who, job_id: str, body: JsonBody) -> Model:
    """Copies a checkpoint, or the job's result, into the hub as a model's next version."""
    return model_saving.save_checkpoint(ctx, caller, job_id, body)


@router.get("/models/{model}")
def get_model(ctx: Ctx, caller: Who, model: HubReference) -> Model:
    """By NAME@VERSION, or the newest version of NAME."""
    return models.get_model(ctx, caller, model)


@router.patch("/models/{model}", openapi_extra=json_body(ModelChange))
def change_model(ctx: Ctx, caller: Who, model: HubReference, body: JsonBody) -> Model:
    """Changes who may use all its versions, or how they are described."""
    return models.change_model(ctx, caller, model, body)


@router.delete("/models/{model}")
def delete_model(ctx: Ctx, caller: Who, model: HubReference, all_versions: bool = False) -> Page[Model]:
    """Refused while a waiting or running job, or an adapter, needs it."""
    return models.delete_model(ctx, caller, model, all_versions=all_versions)


@router.get(
    "/models/{model}/files/{file:path}", response_class=FileResponse, responses={200: {"content": {_BYTES: BINARY}}}
)
def get_model_file(ctx: Ctx, caller: Who, model: HubReference, file: str) -> FileResponse:
    """One of the version's `files`."""
    path = models.model_file(ctx, caller, model, file)
    return FileResponse(path, media_type=_BYTES, filename=path.name)
