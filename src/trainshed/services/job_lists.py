"""Listing and counting jobs."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.db.people import TenantRow, UserRow
from trainshed.services.context import Caller, Context
from trainshed.services.job_facts import JobFacts, read_facts
from trainshed.services.jobs import find_job, is_released, visible_jobs
from trainshed.services.projects import named_project
from trainshed.spec.errors import InvalidInput, NotFound
from trainshed.spec.fields import suggest
from trainshed.spec.parse import KINDS
from trainshed.spec.replies import Page, StatusCount
from trainshed.spec.status import Status

#: Beyond a page, for those that turn out to be released or another tenant's.
_SPARE_CANDIDATES = 400


@dataclass(frozen=True)
class Wanted:
    statuses: Sequence[Status] = ()
    kinds: Sequence[str] = ()
    project: str | None = None
    tenant: str | None = None
    search: str = ""
    released: bool = False


@dataclass(frozen=True)
class Listed:
    items: list[JobFacts]
    next_cursor: str | None


def list_jobs(ctx: Context, caller: Caller, wanted: Wanted, *, limit: int, cursor: str | None) -> Listed:
    """Newest first. A cursor keeps its place while jobs are added."""
    with ctx.db.read() as session:
        query = _matching(session, caller, wanted).with_only_columns(JobRow.serial)
        before, serials = _serial_of(session, caller, cursor) if cursor else None, list[int]()
        if word := max(wanted.search.split(), key=len, default=None):
            candidates = ctx.search_text.candidates(session, word, before=before, most=limit + _SPARE_CANDIDATES)
            serials += _newest(session, query.where(JobRow.serial.in_(candidates)), wanted, limit + 1)
            # Other filters may leave too few of a common word's jobs. The database then searches on by itself.
            before = candidates[-1] if len(candidates) == limit + _SPARE_CANDIDATES else 0
        if len(serials) <= limit and before != 0:
            older = query if before is None else query.where(JobRow.serial < before)
            serials += _newest(session, older, wanted, limit + 1 - len(serials))
        jobs = read_facts(session, serials[:limit])
    return Listed(jobs, jobs[-1].id if len(serials) > limit else None)


def count_jobs(ctx: Context, caller: Caller, *, project: str | None, tenant: str | None) -> Page[StatusCount]:
    with ctx.db.read() as session:
        query = _matching(session, caller, Wanted(project=project, tenant=tenant))
        counts = session.execute(query.with_only_columns(JobRow.status, func.count()).group_by(JobRow.status))
        return Page[StatusCount](items=[StatusCount(status=status, count=count) for status, count in counts])


def _newest(session: Session, query: Select[int], wanted: Wanted, most: int) -> list[int]:
    """One query for each status or kind, since an index is in the order of the serials only within one."""
    parts = [JobRow.kind == kind for kind in set(wanted.kinds)]
    if wanted.statuses:
        # As an expression, or newer releases of SQLite walk the index of the kind, which nearly all jobs share.
        query = query.where(JobRow.kind.concat("").in_(wanted.kinds)) if parts else query
        parts = [JobRow.status == status for status in set(wanted.statuses)]
    query = query.order_by(JobRow.serial.desc()).limit(most)
    queries = [query.where(part) for part in parts] or [query]
    return sorted((serial for each in queries for serial in session.scalars(each).all()), reverse=True)[:most]


def _matching(session: Session, caller: Caller, wanted: Wanted) -> Select[JobRow]:
    """Of any status and kind."""
    query = visible_jobs(caller).where(is_released(wanted.released))
    for kind in set(wanted.kinds) - KINDS.keys():
        raise InvalidInput(f"kind: there is no kind {kind[:100]!r}. {suggest(kind, KINDS)}", field="kind")
    if wanted.project is not None:
        project = named_project(session, caller, wanted.project)
        query = query.where(JobRow.tenant_id == project.tenant_id, JobRow.project_id == project.id)
    if wanted.tenant is not None:
        # Asked first, since with a subquery newer releases of SQLite pass over the index of the status.
        tenant_id = session.scalar(select(TenantRow.id).where(TenantRow.name == wanted.tenant))
        query = query.where(JobRow.tenant_id == tenant_id)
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
