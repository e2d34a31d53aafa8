"""Policies: the defaults and limits of a tenant's or a project's jobs."""

import json
from collections.abc import Mapping
from dataclasses import replace

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from trainshed.db.people import ProjectRow, TenantRow
from trainshed.db.resources import PolicyRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.entries import usable_entry
from trainshed.services.permissions import require, visible_tenant
from trainshed.services.projects import find_project
from trainshed.services.tenants import find_tenant
from trainshed.spec.catalog import EnvironmentSpec, QueueSpec, StorageSpec
from trainshed.spec.errors import Conflict, InvalidInput
from trainshed.spec.fields import STORED
from trainshed.spec.parse import parse_input
from trainshed.spec.policy import Policy, PolicySpec
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role

_OF_TENANT = select(PolicyRow.project_id, PolicyRow.settings).where(PolicyRow.tenant_id == bindparam("tenant_id"))


def policy_for(session: Session, tenant_id: int, project_id: int) -> PolicySpec:
    """The project's settings over its tenant's."""
    stored = dict(session.execute(_OF_TENANT, {"tenant_id": tenant_id}).all())
    return PolicySpec.model_validate(stored.get(None, {}) | stored.get(project_id, {}), context=STORED)


def list_policies(ctx: Context, caller: Caller) -> Page[Policy]:
    query = (
        select(TenantRow.name, ProjectRow.name, PolicyRow.settings)
        .join_from(PolicyRow, TenantRow)
        .outerjoin(ProjectRow, ProjectRow.id == PolicyRow.project_id)
        .order_by(PolicyRow.id)
    )
    if visible_tenant(caller) is not None:
        query = query.where(PolicyRow.tenant_id == caller.tenant_id)
    with ctx.db.read() as session:
        rows = session.execute(query)
        return Page[Policy](
            items=[Policy(tenant=t, project=p, settings=settings) for t, p, settings in rows if settings]
        )


def update_policy(ctx: Context, caller: Caller, tenant: str, project: str | None, changes: object) -> Policy:
    """Keys that are left out stay, and a null removes one. It binds jobs that are submitted from now on."""
    with ctx.db.write() as session:
        tenant_id, project_id = _scope(session, caller, tenant, project)
        require(caller, Role.ADMIN, "change policies")
        if not isinstance(changes, Mapping):
            raise InvalidInput("Send the settings to change as a JSON object.")
        query = select(PolicyRow).where(PolicyRow.tenant_id == tenant_id, PolicyRow.project_id == project_id)
        row = session.scalar(query) or PolicyRow(tenant_id=tenant_id, project_id=project_id, settings={})
        spec = parse_input(PolicySpec, {**row.settings, **changes})
        _check_names(session, tenant, spec)
        row.settings = spec.model_dump(mode="json", exclude_none=True)
        session.add(row)
        subject = f"{tenant}/{project}" if project else tenant
        audit(ctx, session, caller, "policy.update", subject, tenant_id=tenant_id, detail=json.dumps(changes))
        return Policy(tenant=tenant, project=project, settings=row.settings)


def check_policies(session: Session) -> None:
    """After a change to the catalog. A policy that names what its tenant may not use would block all its jobs."""
    for tenant, settings in session.execute(select(TenantRow.name, PolicyRow.settings).join_from(PolicyRow, TenantRow)):
        try:
            _check_names(session, tenant, PolicySpec.model_validate(settings, context=STORED))
        except InvalidInput as error:
            message = (
                f"That would break a policy of the tenant {tenant!r}, in its {error.field}. Change the policy first."
            )
            raise Conflict(message, code="in_use") from None


def _scope(session: Session, caller: Caller, tenant: str, project: str | None) -> tuple[int, int | None]:
    tenant_id = find_tenant(session, caller, tenant).id
    return tenant_id, find_project(session, replace(caller, tenant_id=tenant_id), project).id if project else None


def _check_names(session: Session, tenant: str, spec: PolicySpec) -> None:
    if spec.queue is not None:
        usable_entry(session, QueueSpec, spec.queue, tenant, "queue")
    if spec.environment is not None:
        usable_entry(session, EnvironmentSpec, spec.environment, tenant, "environment")
    for mount in spec.mounts or ():
        usable_entry(session, StorageSpec, mount.storage, tenant, "mounts")
