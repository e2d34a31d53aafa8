"""The caller."""

from fastapi import APIRouter

from trainshed.api.requests import Ctx, Who
from trainshed.services import accounts
from trainshed.spec.replies import Whoami

router = APIRouter(tags=["account"])


@router.get("/whoami")
def whoami(ctx: Ctx, caller: Who) -> Whoami:
    """The caller, and the server's limits and nodes."""
    return accounts.whoami(ctx, caller)
