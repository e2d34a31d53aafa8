"""Tenants. One is never renamed or deleted, so its name means the same in every record."""

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from trainshed.db.people import ProjectRow, TenantRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.permissions import require
from trainshed.spec.errors import Conflict, NotFound
from trainshed.spec.project import DEFAULT_PROJECT
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role
from trainshed.spec.tenant import Tenant, TenantCreation


def create_tenant(ctx: Context, caller: Caller, request: TenantCreation) -> Tenant:
    require(caller, Role.ADMIN, "create tenants")
    with ctx.db.write() as session:
        if taken := session.scalar(select(TenantRow.name).where(func.lower(TenantRow.name) == request.name.lower())):
            raise Conflict(
                f"There is already a tenant {taken!r}. Choose another name.", code="name_taken", field="name"
            )
        tenant = TenantRow(name=request.name)
        session.add(tenant)
        session.flush()
        session.add(ProjectRow(tenant_id=tenant.id, name=DEFAULT_PROJECT))
        audit(ctx, session, caller, "tenant.create", tenant.name, tenant_id=tenant.id)
    return Tenant(name=request.name)


def list_tenants(ctx: Context, caller: Caller) -> Page[Tenant]:
    with ctx.db.read() as session:
        rows = session.scalars(_known_to(caller).order_by(TenantRow.name))
        return Page[Tenant](items=[Tenant(name=row.name) for row in rows])


def find_tenant(session: Session, caller: Caller, name: str) -> TenantRow:
    """For anyone but an administrator, another tenant does not exist."""
    # PostgreSQL refuses to compare with a NUL.
    tenant = None if "\0" in name else session.scalar(_known_to(caller).where(TenantRow.name == name))
    if tenant is None:
        message = f"There is no tenant {name[:100]!r}. `trainshed tenant list` shows the tenants."
        raise NotFound(message, code="unknown_tenant", field="tenant")
    return tenant


def _known_to(caller: Caller) -> Select[TenantRow]:
    query = select(TenantRow)
    return query if caller.role == Role.ADMIN else query.where(TenantRow.id == caller.tenant_id)
