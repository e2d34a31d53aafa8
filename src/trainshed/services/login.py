"""Exchanges a password, or a token, for a token that expires."""

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.boards.passes import TICKET_SECONDS
from trainshed.db.people import TokenRow, UserRow
from trainshed.services.accounts import as_caller
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.credentials import is_live, is_password, issue_token, token_holder
from trainshed.spec.console import ENTRANCE, SignInLink
from trainshed.spec.errors import Unauthorized
from trainshed.spec.token import Credentials, NewToken, TokenKind

LOGIN_SECONDS = 30 * 86400


def log_in(ctx: Context, credentials: Credentials, address: str) -> NewToken:
    """A refusal is the same whether the user is unknown, disabled, without a password or mistaken.

    An attempt over the limit is not audited, or anyone could fill the disk.
    """
    forgive = ctx.login_throttle.attempt(ctx.clock(), user=credentials.user, address=address)
    if credentials.token:
        token = _by_token(ctx, credentials.token, address)
        problem = (
            "This server does not know that token; it may have expired or been revoked. Ask a manager for another."
        )
    else:
        token = _by_password(ctx, credentials.user or "", credentials.password or "", address)
        problem = "The user name or the password is wrong. A manager can set a new password."
    if token is None:
        raise Unauthorized(problem, code="login_failed")
    forgive()
    return token


def sign_in_link(ctx: Context, caller: Caller) -> SignInLink:
    """Its ticket stands once for the caller's token, so the login that it gives ends with that token."""
    ticket = ctx.sign_in_tickets.issue_ticket(caller.token_id or "")
    return SignInLink(url=f"{ctx.settings.public_url}{ENTRANCE}?ticket={ticket}", link_seconds=TICKET_SECONDS)


def _by_password(ctx: Context, name: str, password: str, address: str) -> NewToken | None:
    with ctx.db.read() as session:
        password_hash = session.scalar(select(UserRow.password_hash).where(UserRow.name == name))
    is_right = is_password(password, password_hash)
    with ctx.db.write() as session:
        # Read again, since the account may have changed during the hashing.
        user = session.scalar(select(UserRow).where(UserRow.name == name))
        if user is not None and is_right and user.password_hash == password_hash and not user.disabled:
            return _admit(ctx, session, user, None, address)
        # An unknown name is not recorded: it may be a password, typed at the wrong prompt.
        subject, tenant_id = (user.name, user.tenant_id) if user else ("(unknown user)", None)
        audit(ctx, session, None, "login.fail", subject, tenant_id=tenant_id, detail=f"from {address}")
    return None


def _by_token(ctx: Context, token: str, address: str) -> NewToken | None:
    with ctx.db.write() as session:
        token_id = ctx.sign_in_tickets.use_up(token)
        if token_id is None and (holder := token_holder(ctx, session, token)) is not None:
            token_id = holder.token_id
        parent = session.scalar(select(TokenRow).where(TokenRow.id == token_id, is_live(ctx)))
        if parent is not None and not parent.owner.disabled:
            return _admit(ctx, session, parent.owner, parent, address)
        audit(ctx, session, None, "login.fail", "(unknown token)", tenant_id=None, detail=f"from {address}")
    return None


def _admit(ctx: Context, session: Session, user: UserRow, parent: TokenRow | None, address: str) -> NewToken:
    expires_at = ctx.clock() + LOGIN_SECONDS
    if parent is not None and parent.expires_at is not None:
        expires_at = min(expires_at, parent.expires_at)
    parent_id = parent.id if parent else None
    name = f"login from {address}"
    token = issue_token(ctx, session, user, name, TokenKind.LOGIN, expires_at=expires_at, parent_id=parent_id)
    detail = f"from {address} with {f'token {parent_id}' if parent else 'a password'}, given token {token.id}"
    audit(ctx, session, as_caller(user), "login.succeed", user.name, tenant_id=user.tenant_id, detail=detail)
    return token
