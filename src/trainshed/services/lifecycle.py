"""The one place where a job's status changes."""

from functools import partial

from sqlalchemy import insert
from sqlalchemy.orm import Session

from trainshed.db.database import after_commit
from trainshed.db.jobs import EventRow, JobRow
from trainshed.services.context import Context
from trainshed.services.outbox import post_event
from trainshed.spec.status import ENDED, EndReason, Status

TRANSITIONS: dict[Status, frozenset[Status]] = {
    Status.QUEUED: frozenset({Status.STARTING, Status.STOPPED}),
    Status.STARTING: frozenset({Status.RUNNING, Status.STOPPING}),
    Status.RUNNING: frozenset({Status.STOPPING}),
    Status.STOPPING: frozenset({Status.QUEUED, Status.SUCCEEDED, Status.FAILED, Status.STOPPED}),
    Status.SUCCEEDED: frozenset(),
    Status.FAILED: frozenset({Status.QUEUED, Status.SUCCEEDED}),  # the latter when only its upload had failed
    Status.STOPPED: frozenset({Status.QUEUED}),
}
#: The end reasons that cost a retry.
FAULTS = frozenset({EndReason.ERROR, EndReason.START_FAILED, EndReason.OUT_OF_MEMORY, EndReason.HUNG})
# Past the ORM, which would take twice the time for a row that nobody holds on to.
_NEW_EVENT = insert(EventRow).inline()


def transition(ctx: Context, session: Session, job: JobRow, to: Status, message: str) -> None:
    """Changes the status and writes the event, in the caller's transaction."""
    if to not in TRANSITIONS[Status(job.status)]:
        raise RuntimeError(f"job {job.id} cannot go from {job.status} to {to}")
    job.status, job.ended_at = to, ctx.clock() if to in ENDED else None
    if to is Status.QUEUED:
        job.queued_at = ctx.clock()
    else:
        job.retry_at = None
    record_event(ctx, session, job, to, message)


def record_event(ctx: Context, session: Session, job: JobRow, kind: str, message: str) -> None:
    job.message = message
    where = {"job_serial": job.serial, "attempt": job.attempt, **job.ownership()}
    session.connection().execute(_NEW_EVENT, {"time": ctx.clock(), "type": kind, "message": message, **where})
    post_event(ctx, session, job, kind, message)
    after_commit(session, partial(ctx.changes.announce, job.id))


def status_after(reason: EndReason, *, retries_left: int, stop_requested: bool) -> Status:
    """What becomes of a job whose attempt has ended. The reason decides, never an exit code."""
    if reason is EndReason.COMPLETED:
        return Status.SUCCEEDED
    if reason is EndReason.UPLOAD_FAILED or (reason in FAULTS and retries_left <= 0):
        return Status.FAILED
    if reason in (EndReason.STOPPED, EndReason.TIMEOUT) or stop_requested:
        return Status.STOPPED
    return Status.QUEUED


def begin_stopping(ctx: Context, session: Session, job: JobRow, reason: EndReason, message: str) -> None:
    """Stores why the current attempt is to end. The first reason stands."""
    if job.status in (Status.STARTING, Status.RUNNING):
        job.attempts[-1].end_reason, job.attempts[-1].end_message = reason, message
        transition(ctx, session, job, Status.STOPPING, message)
