"""The jobs that are in line. One that backs off, or still uploads, is not in line yet, and so holds up nobody."""

import json
from collections.abc import Iterator
from functools import cache

from sqlalchemy import Text, bindparam, cast, select
from sqlalchemy.orm import Session

from trainshed.db.database import Database
from trainshed.db.job_writes import Stale
from trainshed.db.jobs import JobRow
from trainshed.scheduler.backlog import Backlog, seniority
from trainshed.scheduler.model import Request
from trainshed.services.cluster import request_fields
from trainshed.spec.status import Status, UploadStatus

_QUEUED = select(
    JobRow.id, JobRow.serial, JobRow.queue, JobRow.priority, cast(JobRow.request, Text), JobRow.retry_at
).where(JobRow.status == Status.QUEUED, JobRow.upload_status.is_distinct_from(UploadStatus.UPLOADING))
_QUEUED_AMONG = _QUEUED.where(JobRow.serial.in_(bindparam("serials", expanding=True)))


def waiting_requests(session: Session, now: float) -> list[Request]:
    return [request for request, retry_at in _queued(session, None) if retry_at is None or retry_at <= now]


class WaitingJobs:
    """What `waiting_requests` gives, kept between rounds. Only the jobs that were written meanwhile are read again."""

    def __init__(self, db: Database) -> None:
        self._db, self._stale = db, db.job_writes.watch()
        self._backlog = Backlog()
        #: Of those in the backlog, by serial.
        self._ids: dict[int, str] = {}
        #: Those that are not in it yet, each with the time at which it enters.
        self._outside: dict[int, tuple[Request, float]] = {}

    def at(self, now: float) -> tuple[Backlog, float | None]:
        """With the time at which the first back-off ends."""
        with self._stale.taken() as stale:
            if stale is None:
                self._backlog, self._ids, self._outside = Backlog(), {}, {}
            for serial in stale or ():
                self._backlog.discard(self._ids.pop(serial, ""))
                self._outside.pop(serial, None)
            if stale is None or stale:
                with self._db.read() as session:
                    self._outside |= {each.serial: (each, due or 0) for each, due in _queued(session, stale)}
            for request in sorted((each for each, due in self._outside.values() if due <= now), key=seniority):
                del self._outside[request.serial]
                self._ids[request.serial] = request.job_id
                self._backlog.put(request)
        return self._backlog, min((due for _, due in self._outside.values()), default=None)

    def doubt(self, request: Request) -> None:
        """For a job that was found to differ from what is kept."""
        self._stale.add({request.serial})


def _queued(session: Session, serials: Stale) -> Iterator[tuple[Request, float | None]]:
    """Each with the end of its back-off. Jobs that ask for the same share one parsed copy of it."""
    fields = cache(lambda text: request_fields(json.loads(text)))
    query, values = (_QUEUED, {}) if serials is None else (_QUEUED_AMONG, {"serials": [*serials]})
    for job_id, serial, queue, priority, stored, retry_at in session.connection().execute(query, values).all():
        yield Request(job_id, serial=serial, queue=queue, priority=priority, **fields(stored)), retry_at
