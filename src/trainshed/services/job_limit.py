"""How many unfinished jobs one user may have, so that a loop which never ends cannot bury the scheduler."""

from sqlalchemy import bindparam, func, literal, select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.services.context import Caller, Context
from trainshed.spec.errors import Conflict
from trainshed.spec.status import ENDED, Status

# By the statuses that count, and not by those that do not, so that the index passes over the ended jobs.
_UNFINISHED = select(func.count()).where(
    JobRow.owner_id == bindparam("owner_id"),
    JobRow.status.in_([literal(each.value) for each in Status if each not in ENDED]),
)


def require_place(ctx: Context, session: Session, owner: Caller) -> None:
    """For one more job. It binds only in the transaction that queues the job; before that, it spares slow checks."""
    limit = ctx.settings.max_jobs_per_user
    session.flush()
    if (unfinished := session.connection().execute(_UNFINISHED, {"owner_id": owner.user_id}).scalar_one()) >= limit:
        raise Conflict(
            f"{owner.user} has {unfinished:,} waiting or running, and the server's `max_jobs_per_user` is {limit:,}. "
            "Wait for some of those jobs or stop them, or ask an administrator to raise that setting.",
            code="too_many_jobs",
        )
