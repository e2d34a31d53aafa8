"""Where a running job is."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, Who
from trainshed.services import stacks
from trainshed.spec.stacks import Stacks

router = APIRouter(prefix="/jobs/{job_id}/stacks", tags=["jobs"], route_class=DEFERRED)


@router.post("")
def take_stacks(ctx: Ctx, caller: Who, job_id: str) -> Stacks:
    """The Python stack of every process, now, and which rank differs. The job goes on."""
    return stacks.take_stacks(ctx, caller, job_id)
