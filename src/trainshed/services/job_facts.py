"""What is shown of a job, read from its rows or, for a list, in one query that makes no object of them."""

from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.db.people import ProjectRow, TenantRow, UserRow
from trainshed.services.cluster import CURRENT_ATTEMPT
from trainshed.services.context import Caller


class JobFacts(NamedTuple):
    id: str
    name: str
    status: str
    message: str
    queue: str
    spec: dict[str, Any]
    attempt: int
    owner_id: int
    trusted: bool
    stop_requested: bool
    upload_status: str | None
    upload_error: str | None
    evaluation_job_id: str | None
    run_seconds: float
    created_at: float
    started_at: float | None
    ended_at: float | None
    retry_at: float | None
    released_at: float | None

    tenant: str
    project: str
    owner: str
    owner_role: str

    # Of its latest attempt, if it has had one.
    attempt_placement: list[Any] | None = None
    attempt_started_at: float | None = None
    attempt_ended_at: float | None = None
    attempt_end_reason: str | None = None
    attempt_exit_code: int | None = None
    attempt_failed_replica: str | None = None
    attempt_last_step: int | None = None
    attempt_total_steps: int | None = None


_of_job = attrgetter(*JobFacts._fields[: JobFacts._fields.index("tenant")])
_of_attempt = attrgetter(*(name.removeprefix("attempt_") for name in JobFacts._field_defaults))
_FACTS = (
    select(*_of_job(JobRow), TenantRow.name, ProjectRow.name, UserRow.name, UserRow.role, *_of_attempt(AttemptRow))
    .join(JobRow.tenant)
    .join(JobRow.project)
    .join(JobRow.owner)
    .outerjoin(AttemptRow, CURRENT_ATTEMPT)
)
_BY_SERIAL = _FACTS.where(JobRow.serial.in_(bindparam("serials", expanding=True))).order_by(JobRow.serial.desc())
_BY_ID = _FACTS.where(JobRow.id == bindparam("id"))


def facts_of(job: JobRow) -> JobFacts:
    names = job.tenant.name, job.project.name, job.owner.name, job.owner.role
    values: tuple[Any, ...] = (*_of_job(job), *names, *(_of_attempt(job.attempts[-1]) if job.attempts else ()))
    return JobFacts(*values)


def facts_of_new(job: JobRow, owner: Caller, project: str) -> JobFacts:
    """With no statement, for a job that has just been stored."""
    values: tuple[Any, ...] = (*_of_job(job), owner.tenant, project, owner.user, owner.role)
    return JobFacts(*values)


def read_facts(session: Session, serials: Sequence[int]) -> list[JobFacts]:
    """Newest first."""
    return [*map(JobFacts._make, session.connection().execute(_BY_SERIAL, {"serials": serials}).all())]


def facts_by_id(session: Session, job_id: str) -> JobFacts | None:
    session.flush()
    row = session.connection().execute(_BY_ID, {"id": job_id}).first()
    return None if row is None else JobFacts._make(row)
