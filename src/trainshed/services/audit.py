"""The trail of who did what."""

import re

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.people import AuditRow
from trainshed.services.context import Caller, Context
from trainshed.services.permissions import require
from trainshed.services.views import moment
from trainshed.spec.audit import AuditEntry
from trainshed.spec.errors import InvalidInput
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role

_MAX_ID = 2**31 - 1


def audit(
    ctx: Context,
    session: Session,
    caller: Caller | None,
    action: str,
    subject: str,
    *,
    tenant_id: int | None,
    detail: str = "",
) -> None:
    """Records a change in the transaction that makes it, so that neither exists without the other.

    `action` is NOUN.VERB, such as `job.stop`. `tenant_id` is the tenant whose managers may read the entry; with None,
    only administrators may. Nothing secret belongs in `detail`. `caller` is None for someone who failed to log in.
    """
    session.add(
        AuditRow(
            time=ctx.clock(),
            tenant_id=tenant_id,
            user=caller.user if caller else None,
            action=action,
            subject=_storable(subject),
            detail=_storable(detail),
        )
    )


def list_audit(
    ctx: Context, caller: Caller, *, user: str | None, action: str | None, limit: int, cursor: str | None
) -> Page[AuditEntry]:
    """Newest first. `action` is a whole action, or only its noun."""
    require(caller, Role.MANAGER, "read the audit trail")
    query = select(AuditRow).order_by(AuditRow.id.desc()).limit(limit + 1)
    if caller.role != Role.ADMIN:
        query = query.where(AuditRow.tenant_id == caller.tenant_id)
    if user:
        query = query.where(AuditRow.user == _storable(user))
    if action:
        action = _storable(action)
        query = query.where((AuditRow.action == action) | AuditRow.action.startswith(f"{action}.", autoescape=True))
    if cursor:
        if not re.fullmatch(r"[0-9]{1,10}", cursor) or int(cursor) > _MAX_ID:
            raise InvalidInput("cursor: give the `next_cursor` of an earlier page.", field="cursor")
        query = query.where(AuditRow.id < int(cursor))
    with ctx.db.read() as session:
        rows = session.scalars(query).all()
        items = [_view(row) for row in rows[:limit]]
    return Page[AuditEntry](items=items, next_cursor=str(items[-1].id) if len(rows) > limit else None)


def _storable(text: str) -> str:
    # PostgreSQL takes no NUL, and no database takes a lone surrogate.
    return text.encode(errors="replace").decode().replace("\0", "?")


def _view(row: AuditRow) -> AuditEntry:
    return AuditEntry(
        id=row.id,
        time=moment(row.time),
        tenant=row.tenant.name if row.tenant else None,
        user=row.user,
        action=row.action,
        subject=row.subject,
        detail=row.detail,
    )
