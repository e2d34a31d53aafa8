"""Inference jobs as services. `openai_chat` has the routes by which they are asked."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import inference
from trainshed.spec.inference import InferenceService, InferenceSpec

router = APIRouter(tags=["inference"], route_class=DEFERRED)


@router.post("/inference", openapi_extra=json_body(InferenceSpec))
def start_inference(ctx: Ctx, caller: Who, spec: JsonBody) -> InferenceService:
    """Queues an inference job, unless one of the caller's with the same settings is waiting or running."""
    return inference.start_service(ctx, caller, spec)


@router.get("/jobs/{job_id}/inference")
def get_inference(ctx: Ctx, caller: Who, job_id: str) -> InferenceService:
    """Whether the job is ready, and what it serves."""
    return inference.get_service(ctx, caller, job_id)
