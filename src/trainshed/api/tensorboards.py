"""Asking for a TensorBoard."""

from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import tensorboards
from trainshed.spec.tensorboard import TensorBoard, TensorBoardRequest

router = APIRouter(prefix="/jobs/{job_id}/tensorboard", tags=["jobs"], route_class=DEFERRED)


@router.post("", openapi_extra=json_body(TensorBoardRequest, required=False))
async def open_tensorboard(ctx: Ctx, caller: Who, request: Request, job_id: str, body: JsonBody) -> TensorBoard:
    """Starts a TensorBoard for these jobs unless one is running, and gives a one-time link to it."""
    board = await run_in_threadpool(tensorboards.open_tensorboard, ctx, caller, job_id, body)
    return board.model_copy(update={"url": await request.app.state.tensorboard_origin.url(request) + board.url})
