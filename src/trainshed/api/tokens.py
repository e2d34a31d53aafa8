"""API tokens."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import tokens
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.token import NewToken, Token, TokenCreation, TokenId
from trainshed.spec.user import UserName

router = APIRouter(prefix="/tokens", tags=["tokens"], route_class=DEFERRED)


@router.post("", status_code=201, openapi_extra=json_body(TokenCreation))
def create_token(ctx: Ctx, caller: Who, body: JsonBody) -> NewToken:
    """The answer is the only place where the token is ever shown."""
    return tokens.create_token(ctx, caller, parse_input(TokenCreation, body))


@router.get("")
def list_tokens(ctx: Ctx, caller: Who, user: UserName | None = None) -> Page[Token]:
    """The tokens of the caller, or of `user`, that still work."""
    return tokens.list_tokens(ctx, caller, user)


@router.delete("/{token_id}")
def revoke_token(ctx: Ctx, caller: Who, token_id: TokenId) -> Token:
    """The logins that were made with it end too."""
    return tokens.revoke_token(ctx, caller, token_id)
