"""Listing and counting jobs."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session, selectinload

from trainshed.db.jobs import JobRow
from trainshed.db.people import TenantRow, UserRow
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job, is_released, visible_jobs
from trainshed.services.projects import named_project
from trainshed.services.views import job_view
from trainshed.spec.errors import InvalidInput, NotFound
from trainshed.spec.fields import suggest
from trainshed.spec.parse import KINDS
from trainshed.spec.replies import Job, Page, StatusCount
from trainshed.spec.status import Status


@dataclass(frozen=True)
class Wanted:
    statuses: Sequence[Status] = ()
    kinds: Sequence[str] = ()
    project: str | None = None
    tenant: str | None = None
    search: str = ""
    released: bool = False


def list_jobs(ctx: Context, caller: Caller, wanted: Wanted, *, limit: int, cursor: str | None) -> Page[Job]:
    """Newest first. A cursor keeps its place while jobs are added."""
    with ctx.db.read() as session:
        query = _matching(session, caller, wanted).order_by(JobRow.serial.desc())
        if cursor:
            query = query.where(JobRow.serial < _serial_of(session, caller, cursor))
        jobs = session.scalars(query.options(selectinload(JobRow.attempts)).limit(limit + 1)).all()
        items = [job_view(ctx, caller, job) for job in jobs[:limit]]
    return Page[Job](items=items, next_cursor=items[-1].id if len(jobs) > limit else None)


def count_jobs(ctx: Context, caller: Caller, wanted: Wanted) -> Page[StatusCount]:
    with ctx.db.read() as session:
        query = _matching(session, caller, wanted).with_only_columns(JobRow.status, func.count())
        counts = session.execute(query.group_by(JobRow.status))
        return Page[StatusCount](items=[StatusCount(status=status, count=count) for status, count in counts])


def _matching(session: Session, caller: Caller, wanted: Wanted) -> Select[JobRow]:
    query = visible_jobs(caller).where(is_released(wanted.released))
    for kind in set(wanted.kinds) - KINDS.keys():
        raise InvalidInput(f"kind: there is no kind {kind[:100]!r}. {suggest(kind, KINDS)}", field="kind")
    for column, values in ((JobRow.status, wanted.statuses), (JobRow.kind, wanted.kinds)):
        if values:
            query = query.where(column.in_(values))
    if wanted.project is not None:
        query = query.where(JobRow.project_id == named_project(session, caller, wanted.project).id)
    if wanted.tenant is not None:
        tenant_id = select(TenantRow.id).where(TenantRow.name == wanted.tenant)
        query = query.where(JobRow.tenant_id == tenant_id.scalar_subquery())
    for word in wanted.search.split():
        owners = select(UserRow.id).where(UserRow.name.icontains(word, autoescape=True))
        in_name, in_id = JobRow.name.icontains(word, autoescape=True), JobRow.id.startswith(word, autoescape=True)
        query = query.where(in_name | in_id | JobRow.owner_id.in_(owners))
    return query


def _serial_of(session: Session, caller: Caller, cursor: str) -> int:
    try:
        return find_job(session, caller, cursor).serial
    except NotFound:
        raise InvalidInput("cursor: give the `next_cursor` of an earlier page.", field="cursor") from None
