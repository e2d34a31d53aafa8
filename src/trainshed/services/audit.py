"""The trail of who did what."""

from sqlalchemy.orm import Session

from trainshed.db.people import AuditRow
from trainshed.services.context import Caller, Context


def audit(
    ctx: Context,
    session: Session,
    caller: Caller,
    action: str,
    subject: str,
    *,
    tenant_id: int | None,
    detail: str = "",
) -> None:
    """Records a change in the transaction that makes it, so that neither exists without the other.

    `action` is NOUN.VERB, such as `job.stop`. `tenant_id` is the tenant whose managers may read the entry; with None,
    only administrators may. Nothing secret belongs in `detail`.
    """
    session.add(
        AuditRow(time=ctx.clock(), tenant_id=tenant_id, user=caller.user, action=action, subject=subject, detail=detail)
    )
