"""Removes released jobs for good.

One transaction deletes a job's rows and notes which files are to go. The note is deleted after the files, so a server
that dies in between leaves neither a job without its files nor files without a job.
"""

import logging
import os

from sqlalchemy import ColumnElement, Table, delete, exists, or_, select, update
from sqlalchemy.orm import Session

from trainshed.db.algorithms import AlgorithmRow
from trainshed.db.jobs import JobRow, PurgeRow
from trainshed.db.schema import METADATA
from trainshed.jobfolder.layout import remove_tree
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job, jobs_naming
from trainshed.services.permissions import require_owner
from trainshed.spec.errors import Conflict
from trainshed.spec.evaluation import UPLOADED_FIELDS
from trainshed.spec.fields import is_digest
from trainshed.spec.replies import PurgedJob
from trainshed.spec.status import ENDED

logger = logging.getLogger(__name__)

_UPLOADS = ("code", *UPLOADED_FIELDS)


def purge_job(ctx: Context, caller: Caller, job_id: str) -> PurgedJob:
    with ctx.db.write() as session:
        job = find_job(session, caller, job_id)
        require_owner(caller, job.owner_id, "purge a job")
        if job.released_at is None:
            message = f"Job {job.id} is not in the recycle bin. Release it first: trainshed job release {job.id}"
            raise Conflict(message, code="not_released")
        if (need := _why_needed(session, job)) is not None:
            raise Conflict(f"Job {job.id} stays in the recycle bin, since {need}.", code="in_use")
        name = job.name
        _forget(ctx, session, caller, job)
    return PurgedJob(id=job_id, name=name, files_removed=_remove_files(ctx, job_id))


def purge_expired(ctx: Context) -> None:
    """Also finishes the purges that were cut short."""
    is_due = JobRow.released_at <= ctx.clock() - ctx.settings.recycle_bin_retention.total_seconds()
    with ctx.db.read() as session:
        # Newest first, since a job can only need older ones.
        due = list(session.scalars(select(JobRow.id).where(is_due).order_by(JobRow.serial.desc())))
    for job_id in due:
        with ctx.db.write() as session:
            job = session.scalar(select(JobRow).where(JobRow.id == job_id, is_due))
            if job is not None and _why_needed(session, job) is None:
                _forget(ctx, session, None, job)
    with ctx.db.read() as session:
        begun = list(session.scalars(select(PurgeRow.job_id)))
    for job_id in begun:
        _remove_files(ctx, job_id)


def _why_needed(session: Session, job: JobRow) -> str | None:
    for other in jobs_naming(session, job):
        if other.status not in ENDED:
            return f"job {other.id} names it and is {other.status}. Wait for that job, or stop it"
        if other.spec.get("continue_from", {}).get("job") == job.id:
            return f"the model of job {other.id} builds on it. Purge that job first"
    return None


def _forget(ctx: Context, session: Session, caller: Caller | None, job: JobRow) -> None:
    uploads = [value for field in _UPLOADS if is_digest(value := job.spec.get(field) or "")]
    session.add(PurgeRow(job_id=job.id, tenant_id=job.tenant_id, uploads=uploads))
    detail = job.name if caller else f"{job.name}, after its time in the recycle bin"
    audit(ctx, session, caller, "job.purge", job.id, tenant_id=job.tenant_id, detail=detail)
    session.execute(update(JobRow).where(JobRow.evaluation_job_id == job.id).values(evaluation_job_id=None))
    jobs = METADATA.tables[JobRow.__tablename__]
    _delete_rows(session, jobs, jobs.c.serial == job.serial)


def _delete_rows(session: Session, table: Table, which: ColumnElement[bool]) -> None:
    """With the rows that cannot be without them. Those are read from the schema, so that none is forgotten."""
    for key in (key for other in METADATA.tables.values() for key in other.foreign_keys if key.column.table is table):
        refers = key.parent.in_(select(key.column).where(which))
        if key.parent.nullable:
            session.execute(update(key.parent.table).where(refers).values({key.parent: None}))
        else:
            _delete_rows(session, key.parent.table, refers)
    session.execute(delete(table).where(which))


def _remove_files(ctx: Context, job_id: str) -> bool:
    folder = ctx.folder(job_id).path
    remove_tree(folder)
    if os.path.lexists(folder):
        logger.warning("Could not remove all of %s, the folder of a purged job. It will be tried again", folder)
        return False
    # In the transaction, since a submission keeps its snapshot in one.
    with ctx.db.write() as session:
        if (purge := session.get(PurgeRow, job_id)) is not None:
            for digest in purge.uploads:
                if not _is_named(session, purge.tenant_id, digest):
                    ctx.blobs(purge.tenant_id).remove(digest)
            session.delete(purge)
    return True


def _is_named(session: Session, tenant_id: int, snapshot: str) -> bool:
    names_it = or_(*(JobRow.spec[field].as_string() == snapshot for field in _UPLOADS))
    by_job = exists().where(JobRow.tenant_id == tenant_id, names_it)
    by_algorithm = exists().where(
        AlgorithmRow.tenant_id == tenant_id,
        AlgorithmRow.deleted_at.is_(None),
        AlgorithmRow.template["code"].as_string() == snapshot,
    )
    return bool(session.scalar(select(by_job | by_algorithm)))
