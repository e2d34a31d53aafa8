"""What judges have beyond the routes of `catalog`."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, Who
from trainshed.services import judges
from trainshed.spec.judge import JudgeTrial

router = APIRouter(prefix="/judges", tags=["judges"], route_class=DEFERRED)


@router.post("/{name}/test")
def try_judge(ctx: Ctx, caller: Who, name: str) -> JudgeTrial:
    """Has the judge grade one answer."""
    return judges.try_judge(ctx, caller, name)
