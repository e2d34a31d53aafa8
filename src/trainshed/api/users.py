"""Users."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import users
from trainshed.spec.confidential import parse_confidential
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.tenant import TenantName
from trainshed.spec.user import NewUser, PasswordChange, User, UserChange, UserCreation, UserName

router = APIRouter(prefix="/users", tags=["users"], route_class=DEFERRED)


@router.post("", status_code=201, openapi_extra=json_body(UserCreation))
def create_user(ctx: Ctx, caller: Who, body: JsonBody) -> NewUser:
    """The answer holds the user's first token."""
    return users.create_user(ctx, caller, parse_input(UserCreation, body))


@router.get("")
def list_users(ctx: Ctx, caller: Who, tenant: TenantName | None = None) -> Page[User]:
    """Without `tenant`, an administrator gets those of all tenants."""
    return users.list_users(ctx, caller, tenant)


@router.get("/{user}")
def get_user(ctx: Ctx, caller: Who, user: UserName) -> User:
    """The caller, or for a manager anyone in the tenant."""
    return users.get_user(ctx, caller, user)


@router.patch("/{user}", openapi_extra=json_body(UserChange))
def change_user(ctx: Ctx, caller: Who, user: UserName, body: JsonBody) -> User:
    """Disabling revokes the user's tokens. So does the role `admin`, which also removes their password."""
    return users.change_user(ctx, caller, user, parse_input(UserChange, body))


@router.put("/{user}/password", openapi_extra=json_body(PasswordChange))
def set_password(ctx: Ctx, caller: Who, user: UserName, body: JsonBody) -> User:
    """Ends the logins that were made with the old password, except the caller's."""
    return users.set_password(ctx, caller, user, parse_confidential(PasswordChange, body))
