"""Who may open a shell in which replica."""

import socket

from sqlalchemy.orm import Session

from trainshed.backends.protocol import AttemptKey
from trainshed.db.jobs import JobRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.permissions import require
from trainshed.services.views import replica_names
from trainshed.spec.errors import Conflict, Forbidden, NotFound
from trainshed.spec.roles import Role
from trainshed.spec.status import Status

_MAX_NAMES_SHOWN = 8


def check_access(ctx: Context, caller: Caller, job_id: str) -> None:
    with ctx.db.read() as session:
        _own_job(session, caller, job_id)


def open_terminal(ctx: Context, caller: Caller, job_id: str, replica: str | None) -> tuple[str, socket.socket]:
    """In the first replica, unless one is named. Returns its name too."""
    with ctx.db.read() as session:
        job = _own_job(session, caller, job_id)
        if job.status != Status.RUNNING:
            raise Conflict(f"{job.id} is {job.status}. Only a running job has a shell.", code="not_running")
        key = AttemptKey(job.id, job.attempt, replica_names(job.attempts[-1]))
        tenant_id = job.tenant_id
    replica = replica or key.replicas[0]
    if replica not in key.replicas:
        names = ", ".join(key.replicas[:_MAX_NAMES_SHOWN]) + ", ..." * (len(key.replicas) > _MAX_NAMES_SHOWN)
        message = f"replica: the job has no replica {replica[:100]!r}. It has {names}."
        raise NotFound(message, code="unknown_replica", field="replica")
    if (connection := ctx.open_terminal(key, replica)) is None:
        raise Conflict(f"The command of {replica} is not running. Choose another replica.", code="not_running")
    try:
        with ctx.db.write() as session:  # not the command, which may hold a secret
            audit(ctx, session, caller, "job.shell", job_id, tenant_id=tenant_id, detail=replica)
    except BaseException:
        connection.close()
        raise
    return replica, connection


def _own_job(session: Session, caller: Caller, job_id: str) -> JobRow:
    job = find_job(session, caller, job_id)
    require(caller, Role.MEMBER, "open a shell in a job")
    if caller.role is not Role.ADMIN and job.owner_id != caller.user_id:
        message = (
            "A shell shows the job's secrets and its owner's home, so only the owner or an administrator gets one."
        )
        raise Forbidden(message, code="not_owner")
    if job.trusted:  # it is not confined
        require(caller, Role.ADMIN, "open a shell in a job that you submitted as an administrator")
    return job
