"""Comparing jobs. Its router comes before that of jobs, where `compare` would be taken for an id."""

from typing import Annotated

from fastapi import APIRouter, Query

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, Who
from trainshed.services import comparison
from trainshed.spec.comparison import Comparison

router = APIRouter(prefix="/jobs", tags=["jobs"], route_class=DEFERRED)


@router.get("/compare")
def compare_jobs(
    ctx: Ctx,
    caller: Who,
    job: Annotated[list[str], Query(description="An id, or a name that only one job has. Give it several times.")],
    project: str | None = None,
) -> Comparison:
    """The settings in which the jobs differ, and their metrics, ranked by best validation loss."""
    return comparison.compare_jobs(ctx, caller, job, project)
