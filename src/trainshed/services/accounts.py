"""Who a caller is, and what a fresh server starts with."""

import hashlib
import secrets
from typing import TypeVar

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.people import ProjectRow, TenantRow, TokenRow, UserRow
from trainshed.db.resources import QueueRow
from trainshed.home import write_private
from trainshed.services.context import Caller, Context
from trainshed.spec.errors import InvalidInput, Unauthorized
from trainshed.spec.fields import suggest
from trainshed.spec.replies import NodeInfo, Whoami
from trainshed.spec.roles import Role
from trainshed.version import __version__

NamedT = TypeVar("NamedT", ProjectRow, QueueRow)

_DEFAULT = "default"
_OWNER = "admin"
_OWNER_TOKEN = "server.json"


def set_up_owner(ctx: Context) -> str:
    """Makes the default tenant, project and queue and their administrator, once. Returns that user's token.

    The token lasts over restarts, so that clients carry on. Deleting its file revokes it at the next start.
    """
    file = ctx.home.owner_token_file
    token = file.read_text().strip() if file.exists() else ""
    if not token:
        token = f"shed_{secrets.token_urlsafe(32)}"
        write_private(file, token)
    with ctx.db.write() as session:
        stored = session.scalar(select(TokenRow).where(TokenRow.name == _OWNER_TOKEN))
        if stored is None:
            stored = TokenRow(owner_id=_create_defaults(session).id, name=_OWNER_TOKEN)
            session.add(stored)
        stored.sha256 = _hash(token)
    return token


def authenticate(ctx: Context, token: str | None, *, same_machine: bool) -> Caller:
    if not token:
        raise Unauthorized("This server needs a token. Send `Authorization: Bearer TOKEN`, or set TRAINSHED_TOKEN.")
    query = (
        select(UserRow.id, UserRow.name, TenantRow.id, TenantRow.name, UserRow.role)
        .join_from(TokenRow, UserRow)
        .join(TenantRow)
        .where(TokenRow.sha256 == _hash(token))
    )
    with ctx.db.read() as session:
        found = session.execute(query).first()
    if found is None:
        raise Unauthorized("This server does not know that token. The owner's is in server.json in its data folder.")
    user_id, user, tenant_id, tenant, role = found
    return Caller(user_id, user, tenant_id, tenant, Role(role), local=same_machine and role == Role.ADMIN)


def whoami(ctx: Context, caller: Caller) -> Whoami:
    return Whoami(
        user=caller.user,
        tenant=caller.tenant,
        role=caller.role,
        local=caller.local,
        version=__version__,
        max_code_bytes=ctx.settings.max_code_size,
        max_upload_bytes=ctx.settings.max_upload_size,
        nodes=[
            NodeInfo(name=node.name, cpu=node.millicpus / 1000, memory_bytes=node.memory_bytes, gpu=len(node.gpus))
            for node in ctx.nodes()
        ],
    )


def find_named(session: Session, caller: Caller, table: type[NamedT], name: str) -> NamedT:
    """The caller's project or queue of that name."""
    rows = {row.name: row for row in session.scalars(select(table).where(table.tenant_id == caller.tenant_id))}
    if name not in rows:
        noun = "project" if table is ProjectRow else "queue"
        message = f"{noun}: there is no {noun} {name[:100]!r}. {suggest(name, rows)}"
        raise InvalidInput(message, code=f"unknown_{noun}", field=noun)
    return rows[name]


def _create_defaults(session: Session) -> UserRow:
    tenant = TenantRow(name=_DEFAULT)
    session.add(tenant)
    session.flush()
    owner = UserRow(tenant_id=tenant.id, name=_OWNER, role="admin")
    session.add_all([owner, *(table(tenant_id=tenant.id, name=_DEFAULT) for table in (ProjectRow, QueueRow))])
    session.flush()
    return owner


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()
