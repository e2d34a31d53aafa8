"""The caller."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, Who
from trainshed.services import accounts, login
from trainshed.spec.console import SignInLink
from trainshed.spec.replies import Whoami

router = APIRouter(tags=["account"], route_class=DEFERRED)


@router.get("/whoami")
def whoami(ctx: Ctx, caller: Who) -> Whoami:
    """The caller, and the server's limits and nodes."""
    return accounts.whoami(ctx, caller)


@router.post("/login/link")
def create_sign_in_link(ctx: Ctx, caller: Who) -> SignInLink:
    """A one-time link that signs a browser in to the console as the caller."""
    return login.sign_in_link(ctx, caller)
