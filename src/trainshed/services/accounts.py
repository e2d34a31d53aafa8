"""Who a caller is, and what a fresh server starts with."""

from dataclasses import replace

from sqlalchemy import delete, select
from sqlalchemy.orm import Session

from trainshed.db.people import ProjectRow, TenantRow, TokenRow, UserRow
from trainshed.files import write_private
from trainshed.services.cluster import NodeSettings, node_settings
from trainshed.services.context import Caller, Context
from trainshed.services.credentials import draw_token, hash_token, token_holder
from trainshed.services.entries import DEFAULT, default_entries, entries
from trainshed.services.permissions import visible_tenant
from trainshed.services.platform_models import offer_models
from trainshed.services.tenants import find_tenant
from trainshed.spec.catalog import PoolSpec
from trainshed.spec.errors import Unauthorized
from trainshed.spec.replies import NodeInfo, Whoami
from trainshed.spec.roles import Role
from trainshed.spec.token import TokenKind
from trainshed.spec.user import OWNER
from trainshed.version import __version__


def set_up_owner(ctx: Context) -> str:
    """Makes the default tenant, project and queue and their administrator, once. Returns that user's token.

    The token lasts over restarts, so that clients carry on. Deleting its file revokes it at the next start.
    """
    file = ctx.home.owner_token_file
    token = file.read_text().strip() if file.exists() else ""
    if not token:
        token = draw_token()
        write_private(file, token)
    with ctx.db.write() as session:
        stored = session.scalar(select(TokenRow).where(TokenRow.kind == TokenKind.OWNER))
        if stored is None:
            owner = _create_defaults(session)
            offer_models(session, owner, ctx.clock())
            stored = TokenRow(owner_id=owner.id, name="server.json", kind=TokenKind.OWNER, created_at=ctx.clock())
            session.add(stored)
        elif stored.sha256 != hash_token(token):
            session.execute(delete(TokenRow).where(TokenRow.parent_id == stored.id))
            stored.created_at = ctx.clock()
        stored.sha256 = hash_token(token)
    return token


def authenticate(ctx: Context, token: str | None, *, same_machine: bool, tenant: str | None = None) -> Caller:
    """With `tenant`, an administrator acts in that tenant."""
    if not token:
        raise Unauthorized(
            "This server needs a token. Run `trainshed login URL`, set TRAINSHED_TOKEN, "
            "or send `Authorization: Bearer TOKEN`."
        )
    with ctx.db.read() as session:
        caller = token_holder(ctx, session, token)
        if caller is None:
            raise Unauthorized(
                "This server does not know that token; it may have expired or been revoked. "
                "Run `trainshed login URL`, or ask a manager for a new one."
            )
        caller = replace(caller, local=same_machine and ctx.cluster is None and caller.role is Role.ADMIN)
        if tenant:
            caller = replace(caller, tenant_id=find_tenant(session, caller, tenant).id, tenant=tenant)
    return caller


def as_caller(user: UserRow) -> Caller:
    return Caller(user.id, user.name, user.tenant_id, user.tenant.name, Role(user.role), local=False)


def whoami(ctx: Context, caller: Caller) -> Whoami:
    nodes = ctx.nodes()
    with ctx.db.read() as session:
        pools, chosen = entries(session, PoolSpec, visible_tenant(caller)), node_settings(session)
    return Whoami(
        user=caller.user,
        tenant=caller.tenant,
        role=caller.role,
        local=caller.local,
        on_cluster=ctx.cluster is not None,
        version=__version__,
        max_code_bytes=ctx.settings.max_code_size,
        max_upload_bytes=ctx.settings.max_upload_size,
        nodes=[
            NodeInfo(name=node.name, cpu=node.millicpus / 1000, memory_bytes=node.memory_bytes, gpu=len(node.gpus))
            for node in nodes
            if chosen.get(node.name, NodeSettings()).pool in pools
        ],
    )


def _create_defaults(session: Session) -> UserRow:
    tenant = TenantRow(name=DEFAULT)
    session.add(tenant)
    session.flush()
    owner = UserRow(tenant_id=tenant.id, name=OWNER, role="admin")
    session.add_all([owner, ProjectRow(tenant_id=tenant.id, name=DEFAULT), *default_entries()])
    session.flush()
    return owner
