"""A job's checkpoints."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, Who
from trainshed.api.schemas import BINARY
from trainshed.services import checkpoints
from trainshed.spec.checkpoints import CheckpointInfo, Checkpoints

router = APIRouter(prefix="/jobs/{job_id}", tags=["checkpoints"], route_class=DEFERRED)

# Not in the path, since a name has slashes.
Which = Annotated[str, Query(description="A step, `best`, `last`, or a checkpoint's name.")]


@router.get("/checkpoints")
def list_checkpoints(ctx: Ctx, caller: Who, job_id: str) -> Checkpoints:
    return checkpoints.list_checkpoints(ctx, caller, job_id)


@router.get("/checkpoints.csv", response_class=StreamingResponse, responses={200: {"content": {"text/csv": BINARY}}})
def get_checkpoint_table(
    ctx: Ctx, caller: Who, job_id: str, metric: Annotated[list[str] | None, Query(description="Only these.")] = None
) -> StreamingResponse:
    chunks = checkpoints.checkpoint_table(ctx, caller, job_id, metric)
    disposition = {"Content-Disposition": f'attachment; filename="{job_id}-checkpoints.csv"'}
    return StreamingResponse(chunks, media_type="text/csv", headers=disposition)


@router.get("/checkpoint")
def get_checkpoint(ctx: Ctx, caller: Who, job_id: str, which: Which = "last") -> CheckpointInfo:
    return checkpoints.get_checkpoint(ctx, caller, job_id, which)


@router.get(
    "/checkpoint/archive", response_class=StreamingResponse, responses={200: {"content": {"application/x-tar": BINARY}}}
)
def get_checkpoint_archive(ctx: Ctx, caller: Who, job_id: str, which: Which = "last") -> StreamingResponse:
    """All its files, the optimizer's state included, as one .tar."""
    chunks = checkpoints.checkpoint_archive(ctx, caller, job_id, which)
    disposition = {"Content-Disposition": f'attachment; filename="{job_id}-checkpoint.tar"'}
    return StreamingResponse(chunks, media_type="application/x-tar", headers=disposition)


@router.delete("/checkpoint")
def delete_checkpoint(ctx: Ctx, caller: Who, job_id: str, which: Which = "") -> CheckpointInfo:
    """From the server. A copy in a storage or in the hub stays."""
    return checkpoints.delete_checkpoint(ctx, caller, job_id, which)
