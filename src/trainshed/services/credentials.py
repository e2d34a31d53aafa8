"""Makes and checks tokens and passwords, of which only hashes are stored. Callers decide who may."""

import hashlib
import secrets
import threading
import unicodedata

from argon2 import PasswordHasher
from argon2.exceptions import VerificationError
from sqlalchemy import ColumnElement, bindparam, delete, or_, select
from sqlalchemy.orm import Session

from trainshed.db.people import TenantRow, TokenRow, UserRow
from trainshed.services.context import Caller, Context
from trainshed.services.views import moment
from trainshed.spec.roles import Role
from trainshed.spec.token import NewToken, Token, TokenKind

_HASHER = PasswordHasher()
# One hash takes 64 MiB, which a burst of logins must not multiply.
_HASHING = threading.BoundedSemaphore(2)


def draw_token() -> str:
    return f"shed_{secrets.token_urlsafe(32)}"


def hash_token(token: str) -> str:
    """A quick hash is enough for 256 random bits."""
    return hashlib.sha256(token.encode()).hexdigest()


def is_live(ctx: Context) -> ColumnElement[bool]:
    return _is_live_at(ctx.clock())


def _is_live_at(now: float | ColumnElement[float]) -> ColumnElement[bool]:
    return or_(TokenRow.expires_at.is_(None), TokenRow.expires_at > now)


# Every request runs it. Built once and run past the ORM, it takes a third of the time.
_HOLDER = (
    select(UserRow.id, UserRow.name, TenantRow.id, TenantRow.name, UserRow.role, TokenRow.id)
    .join(TokenRow.owner)
    .join(UserRow.tenant)
    .where(TokenRow.sha256 == bindparam("sha256"), _is_live_at(bindparam("now")), ~UserRow.disabled)
)


def token_holder(ctx: Context, session: Session, token: str) -> Caller | None:
    """None unless the token is live and its user enabled."""
    row = session.connection().execute(_HOLDER, {"sha256": hash_token(token), "now": ctx.clock()}).first()
    if row is None:
        return None
    user_id, user, tenant_id, tenant, role, token_id = row
    return Caller(user_id, user, tenant_id, tenant, Role(role), local=False, token_id=token_id)


def issue_token(
    ctx: Context,
    session: Session,
    owner: UserRow,
    name: str,
    kind: TokenKind,
    *,
    expires_at: float,
    parent_id: str | None = None,
) -> NewToken:
    # Every login adds a row, so the dead ones have to go at some point.
    session.execute(delete(TokenRow).where(TokenRow.owner_id == owner.id, TokenRow.expires_at <= ctx.clock()))
    token = draw_token()
    row = TokenRow(
        owner=owner,
        name=name,
        kind=kind,
        sha256=hash_token(token),
        parent_id=parent_id,
        created_at=ctx.clock(),
        expires_at=expires_at,
    )
    session.add(row)
    session.flush()
    return NewToken(**token_view(row).model_dump(), token=token)


def token_view(row: TokenRow) -> Token:
    return Token(
        id=row.id,
        name=row.name,
        user=row.owner.name,
        kind=row.kind,
        created_at=moment(row.created_at),
        expires_at=None if row.expires_at is None else moment(row.expires_at),
    )


def hash_password(password: str) -> str:
    """Slow on purpose: call it outside any transaction."""
    with _HASHING:
        return _HASHER.hash(_normalize(password))


def is_password(password: str, password_hash: str | None) -> bool:
    """Takes as long without a hash as with one, so that its duration does not tell whether a user exists."""
    if password_hash is None:
        hash_password(password)
        return False
    try:
        with _HASHING:
            return _HASHER.verify(password_hash, _normalize(password))
    except VerificationError:
        return False


def _normalize(password: str) -> str:
    # Keyboards differ in whether an accented letter is one code point or two.
    return unicodedata.normalize("NFKC", password)
