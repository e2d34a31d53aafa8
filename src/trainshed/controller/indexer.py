"""Parses large metric files while their jobs run, so that whoever looks first does not wait for that."""

import logging
import threading

from sqlalchemy import func, select
from sqlalchemy.orm import selectinload

from trainshed.db.jobs import JobRow
from trainshed.jobfolder.all_metrics import points_files
from trainshed.services.context import Context
from trainshed.services.views import replica_names
from trainshed.spec.status import ACTIVE

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 5.0


def keep_indexing(ctx: Context, closing: threading.Event) -> None:
    """A job that it misses is indexed by its first reader."""
    under_way: list[int] = []
    newest: int | None = None
    while True:
        try:
            under_way, newest = _index(ctx, under_way, newest)
        except Exception:
            logger.debug("Metric files were not indexed", exc_info=True)
        if closing.wait(_PAUSE_SECONDS):
            return


def _index(ctx: Context, under_way: list[int], newest: int | None) -> tuple[list[int], int]:
    """Of the jobs that run, that ran the last time, or that were submitted since."""
    with ctx.db.read() as session:
        active = list(session.scalars(select(JobRow.serial).where(JobRow.status.in_(ACTIVE))))
        last = session.scalar(select(func.max(JobRow.serial))) or 0
        if not active and not under_way and newest in (None, last):
            return [], last
        is_due = JobRow.serial.in_({*active, *under_way}) | (JobRow.serial > (last if newest is None else newest))
        jobs = session.scalars(select(JobRow).where(is_due, JobRow.attempt > 0).options(selectinload(JobRow.attempts)))
        replicas = [
            (job.id, each.number, name) for job in jobs for each in job.attempts[-2:] for name in replica_names(each)
        ]
    for job_id, attempt, replica in replicas:
        for file in points_files(ctx.folder(job_id), attempt, replica):
            file.catch_up()
    return active, last
