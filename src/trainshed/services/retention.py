"""Removes what ended jobs no longer need."""

from collections import defaultdict

from sqlalchemy import func, or_, select

from trainshed.agent.records import ReplicaFiles
from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.jobfolder.layout import may_hold_leftovers, remove_tree
from trainshed.jobfolder.log_parts import remove_log
from trainshed.services.checkpoints import empty_trash
from trainshed.services.context import Context
from trainshed.services.views import moment, replica_names
from trainshed.spec.errors import NotFound
from trainshed.spec.status import ENDED, UploadStatus

_JOBS_AT_ONCE = 1000


def remove_old_logs(ctx: Context) -> None:
    """Logs that may still be owed to a `log_path` stay."""
    is_due = (
        JobRow.status.in_(ENDED),
        JobRow.attempt > 0,
        JobRow.ended_at < ctx.clock() - ctx.settings.log_retention.total_seconds(),
        JobRow.logs_removed_at.is_(None),
        or_(JobRow.upload_status.is_(None), JobRow.upload_status == UploadStatus.DONE),
    )
    # A job may be resumed meanwhile. Only the attempts that it had by now lose their logs.
    replicas: defaultdict[str, list[ReplicaFiles]] = defaultdict(list)
    with ctx.db.read() as session:
        for job_id, attempt in session.execute(select(JobRow.id, AttemptRow).join(JobRow.attempts).where(*is_due)):
            replicas[job_id] += (ctx.folder(job_id).replica(attempt.number, name) for name in replica_names(attempt))
    for job_id, folders in replicas.items():
        for files in folders:
            remove_log(files.runner_log)
            remove_log(files.model_log)
        with ctx.db.write() as session:
            if job := session.scalar(select(JobRow).where(JobRow.id == job_id, *is_due)):
                job.logs_removed_at = ctx.clock()


def require_logs(job: JobRow) -> None:
    if job.logs_removed_at is not None:
        saved = job.spec.get("log_path")
        advice = f"They were saved in {saved.rstrip('/')}/{job.id}/" if saved else "A job's `log_path` keeps its logs"
        when = f"on {moment(job.logs_removed_at):%Y-%m-%d}, after the server's `log_retention`"
        raise NotFound(f"The logs of job {job.id} were removed {when}. {advice}.", code="logs_removed")


def remove_leftovers(ctx: Context) -> None:
    """Scratch space, copies of inputs and deleted checkpoints that a server was killed before removing."""
    query = select(JobRow.id, AttemptRow.number).join(JobRow.attempts).where(AttemptRow.ended_at.is_not(None))
    query, jobs_root = query.where(JobRow.logs_removed_at.is_(None)), ctx.home.jobs
    with ctx.db.read() as session:
        newest = session.scalar(select(func.max(JobRow.serial))) or 0
    for first in range(0, newest + 1, _JOBS_AT_ONCE):
        with ctx.db.read() as session:
            ended = session.execute(query.where(JobRow.serial.between(first, first + _JOBS_AT_ONCE - 1))).all()
        for job_id, number in ended:
            if may_hold_leftovers(jobs_root, job_id, number):
                remove_tree(ctx.folder(job_id).cache(number))
                empty_trash(ctx.folder(job_id))
