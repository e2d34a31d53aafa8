"""The audit trail."""

from typing import Annotated

from fastapi import APIRouter, Query

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, PageSize, Who
from trainshed.services import audit
from trainshed.spec.audit import AuditEntry
from trainshed.spec.replies import Page

router = APIRouter(prefix="/audit", tags=["audit"], route_class=DEFERRED)


@router.get("")
def list_audit(
    ctx: Ctx,
    caller: Who,
    user: str | None = None,
    action: Annotated[str | None, Query(description="Such as `user.create`, or `user` for all of its kind.")] = None,
    limit: PageSize = 50,
    cursor: str | None = None,
) -> Page[AuditEntry]:
    """Newest first: the tenant's entries for a manager, and all for an administrator."""
    return audit.list_audit(ctx, caller, user=user, action=action, limit=limit, cursor=cursor)
