"""Finding and stopping jobs."""

from collections.abc import Sequence

from sqlalchemy import ColumnElement, Select, Text, bindparam, cast, select
from sqlalchemy.orm import Session

from trainshed.db.jobs import EventRow, JobRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.job_facts import facts_by_id
from trainshed.services.lifecycle import begin_stopping, transition
from trainshed.services.permissions import require_owner, visible_tenant
from trainshed.services.projects import named_project
from trainshed.services.views import event_view, facts_view, job_view
from trainshed.spec.errors import Conflict, InvalidInput, NotFound
from trainshed.spec.replies import Event, Job, Page
from trainshed.spec.status import ACTIVE, ENDED, EndReason, Status

_MAX_NAMESAKES_SHOWN = 5
_BY_ID = select(JobRow).where(JobRow.id == bindparam("id"))


def find_job(session: Session, caller: Caller, job_id: str) -> JobRow:
    """Every way to a job by its id leads through here or `view_job`.

    Only for an administrator do other tenants' jobs exist.
    """
    job = session.scalar(visible_jobs(caller).where(JobRow.id == job_id))
    if job is None:
        raise _no_such_job(job_id)
    return job


def view_job(ctx: Context, session: Session, caller: Caller, job_id: str) -> Job:
    """As `find_job` allows, in one statement: whoever waits for a job asks at each of its changes."""
    job = facts_by_id(session, job_id)
    if job is None or visible_tenant(caller) not in (None, job.tenant):
        raise _no_such_job(job_id)
    return facts_view(ctx, caller, job)


def _no_such_job(job_id: str) -> NotFound:
    return NotFound(f"There is no job {job_id[:100]!r}. `trainshed job list` shows the jobs.", code="unknown_job")


def job_by_id(session: Session, job_id: str) -> JobRow:
    """For the controller, which acts for no caller."""
    job = session.scalar(_BY_ID, {"id": job_id})
    if job is None:
        raise NotFound(f"Job {job_id} has been purged.", code="unknown_job")
    return job


def resolve_job(session: Session, caller: Caller, reference: str, project: str | None) -> JobRow:
    """By id, or by a name that only one job has. One in the recycle bin is refused: nothing new may build on it."""
    job = _look_up(session, caller, reference, project, released=False)
    if job.released_at is not None:
        raise InvalidInput(_in_the_bin(job), code="released")
    return job


def jobs_naming(session: Session, job: JobRow) -> Sequence[JobRow]:
    """Submission turns every reference to a job into its id. So this knows no kind of job, and misses none."""
    mentions = JobRow.tenant_id == job.tenant_id, JobRow.id != job.id, cast(JobRow.spec, Text).contains(job.id)
    return session.scalars(select(JobRow).where(*mentions).order_by(JobRow.serial)).all()


def require_not_released(job: JobRow) -> None:
    if job.released_at is not None:
        raise Conflict(_in_the_bin(job), code="released")


def get_job(ctx: Context, caller: Caller, job_id: str) -> Job:
    with ctx.db.read() as session:
        return view_job(ctx, session, caller, job_id)


def look_up_job(ctx: Context, caller: Caller, reference: str, project: str | None, *, released: bool = False) -> Job:
    """An id finds any job. A name is looked for in the recycle bin if `released`, and else outside it."""
    with ctx.db.read() as session:
        return job_view(ctx, caller, _look_up(session, caller, reference, project, released=released))


def list_events(ctx: Context, caller: Caller, job_id: str) -> Page[Event]:
    with ctx.db.read() as session:
        return Page[Event](items=events_after(session, find_job(session, caller, job_id), 0))


def events_after(session: Session, job: JobRow, event_id: int) -> list[Event]:
    query = select(EventRow).where(EventRow.job_serial == job.serial, EventRow.id > event_id).order_by(EventRow.id)
    return [event_view(event) for event in session.scalars(query)]


def stop_job(ctx: Context, caller: Caller, job_id: str, *, force: bool = False) -> Job:
    """Returns at once; a running job is `stopping` until its processes are gone. An ended job is left as it is."""
    with ctx.db.write() as session:
        job = find_job(session, caller, job_id)
        require_owner(caller, job.owner_id, "stop a job")
        if job.status not in ENDED and (not job.stop_requested or force):
            audit(ctx, session, caller, "job.stop", job.id, tenant_id=job.tenant_id, detail="forced" if force else "")
        if job.status == Status.QUEUED:
            job.stop_requested = True
            transition(ctx, session, job, Status.STOPPED, f"Stopped by {caller.user} while it was waiting.")
        elif job.status in ACTIVE:
            job.stop_requested, job.kill_requested = True, job.kill_requested or force
            begin_stopping(ctx, session, job, EndReason.STOPPED, f"Stopped by {caller.user}.")
        view = job_view(ctx, caller, job)
    ctx.wake()
    return view


def _look_up(session: Session, caller: Caller, reference: str, project: str | None, *, released: bool) -> JobRow:
    query = visible_jobs(caller)
    if project is not None:
        query = query.where(JobRow.project_id == named_project(session, caller, project).id)
    if job := session.scalar(query.where(JobRow.id == reference)):
        return job
    newest_first = query.where(JobRow.name == reference).order_by(JobRow.serial.desc())
    named = session.scalars(newest_first.where(is_released(released)).limit(_MAX_NAMESAKES_SHOWN)).all()
    if len(named) > 1:
        choices = ", ".join(f"{job.id} ({job.status})" for job in named)
        message = f"Several jobs are called {reference!r}. Give an id; the newest are {choices}."
        raise InvalidInput(message, code="ambiguous_job")
    if named:
        return named[0]
    if released:
        message = f"The recycle bin has no job {reference[:100]!r}. `trainshed job list --released` shows its jobs."
    elif namesake := session.scalar(newest_first.limit(1)):
        message = _in_the_bin(namesake)
    else:
        message = f"No job has the id or name {reference[:100]!r}. `trainshed job list` shows the jobs."
    raise NotFound(message, code="unknown_job")


def is_released(released: bool) -> ColumnElement[bool]:
    return JobRow.released_at.is_not(None) if released else JobRow.released_at.is_(None)


def _in_the_bin(job: JobRow) -> str:
    return f"Job {job.id} ({job.name}) is in the recycle bin. Bring it back with: trainshed job restore {job.id}"


def visible_jobs(caller: Caller) -> Select[JobRow]:
    query = select(JobRow)
    return query if visible_tenant(caller) is None else query.where(JobRow.tenant_id == caller.tenant_id)
