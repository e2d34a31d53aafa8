"""API tokens. Each acts with its user's role of the moment."""

from sqlalchemy import select

from trainshed.db.people import TokenRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.credentials import is_live, issue_token, token_view
from trainshed.services.users import find_user, require_self_or_manager
from trainshed.spec.errors import Conflict, NotFound
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role
from trainshed.spec.token import NewToken, Token, TokenCreation, TokenKind
from trainshed.spec.units import format_duration


def create_token(ctx: Context, caller: Caller, request: TokenCreation) -> NewToken:
    with ctx.db.write() as session:
        user = find_user(session, caller, request.user or caller.user)
        require_self_or_manager(caller, user, "create tokens in the name")
        if user.disabled:
            message = f"{user.name} is disabled. Run `trainshed user enable {user.name}` first."
            raise Conflict(message, code="user_disabled", field="user")
        expires_at = ctx.clock() + request.expires_in.total_seconds()
        token = issue_token(ctx, session, user, request.name, TokenKind.API, expires_at=expires_at)
        detail = f"{token.name!r} of {user.name}, for {format_duration(request.expires_in)}"
        audit(ctx, session, caller, "token.create", token.id, tenant_id=user.tenant_id, detail=detail)
    return token


def list_tokens(ctx: Context, caller: Caller, user_name: str | None) -> Page[Token]:
    """Those that still work, oldest first."""
    with ctx.db.read() as session:
        user = find_user(session, caller, user_name or caller.user)
        require_self_or_manager(caller, user, "list the tokens")
        query = select(TokenRow).where(TokenRow.owner_id == user.id, is_live(ctx)).order_by(TokenRow.created_at)
        return Page[Token](items=[token_view(row) for row in session.scalars(query)])


def revoke_token(ctx: Context, caller: Caller, token_id: str) -> Token:
    """The logins that were made with it end too."""
    with ctx.db.write() as session:
        row = session.get(TokenRow, token_id)
        if row is None or (row.owner.tenant_id != caller.tenant_id and caller.role != Role.ADMIN):
            message = f"There is no token with the id {token_id!r}. `trainshed token list` shows the ids."
            raise NotFound(message, code="unknown_token")
        require_self_or_manager(caller, row.owner, "revoke the tokens")
        if row.kind == TokenKind.OWNER:
            message = (
                "That is the token in server.json. To replace it, delete owner.token there and restart the server."
            )
            raise Conflict(message, code="owner")
        view = token_view(row)
        detail = f"{row.name!r} of {row.owner.name}"
        audit(ctx, session, caller, "token.revoke", row.id, tenant_id=row.owner.tenant_id, detail=detail)
        session.delete(row)
    return view
