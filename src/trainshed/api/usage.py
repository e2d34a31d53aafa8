"""What a job has used."""

from typing import Annotated

from fastapi import APIRouter, Query

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, Who
from trainshed.services import usage
from trainshed.spec.usage import Usage

router = APIRouter(prefix="/jobs/{job_id}/usage", tags=["jobs"], route_class=DEFERRED)


@router.get("")
def get_usage(
    ctx: Ctx,
    caller: Who,
    job_id: str,
    attempt: Annotated[int | None, Query(ge=1, description="Without it, the latest.")] = None,
    max_points: Annotated[int | None, Query(ge=1, description="Merges the samples into at most so many.")] = None,
) -> Usage:
    """Processors, memory, network and GPUs, for each replica over time."""
    return usage.get_usage(ctx, caller, job_id, attempt, max_points)
