"""A job's output and events as one stream, which can be taken up again where it broke off."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from trainshed.db.jobs import JobRow
from trainshed.jobfolder.lines import LineReader
from trainshed.jobfolder.pages import tail_offset
from trainshed.scheduler.model import replica_name
from trainshed.services.cluster import request_of
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import events_after, find_job
from trainshed.services.retention import require_logs
from trainshed.services.views import job_view, replica_names
from trainshed.spec.errors import InvalidInput, NotFound
from trainshed.spec.fields import suggest
from trainshed.spec.logs import Output
from trainshed.spec.replies import Event, Job
from trainshed.spec.status import ENDED, Status

_CURSOR = re.compile(r"\d{1,9}\.\d{1,9}(\.\d{1,18})*", re.ASCII)
#: Events of these types come after the output of their attempt.
_CLOSING = {Status.STOPPING, Status.QUEUED, *ENDED}


@dataclass(frozen=True)
class Selection:
    attempt: int | None = None
    replica: str | None = None
    #: Begin with only so many lines of each replica, in the latest attempt.
    tail: int | None = None


@dataclass
class _Source:
    replica: str
    reader: LineReader
    live: str | None = None


class Follower:
    """Reads from the files at the viewer's pace, so a viewer that stalls costs the job and the server nothing."""

    def __init__(self, ctx: Context, caller: Caller, job_id: str, selection: Selection, cursor: str | None) -> None:
        if cursor and not _CURSOR.fullmatch(cursor):
            raise InvalidInput("cursor: give the id of an event of an earlier stream.", field="cursor")
        self._ctx, self._caller, self._job_id, self._selection = ctx, caller, job_id, selection
        self._sources: list[_Source] = []
        self._replicas: dict[int, tuple[str, ...]] = {}
        self._ended_attempts: set[int] = set()
        #: The poll that is under way ends the stream.
        self.is_closing = False
        with ctx.db.read() as session:
            job = find_job(session, caller, job_id)
            require_logs(job)
            _check_selection(selection, job)
            self._note_attempts(job)
        latest = max(self._replicas, default=1)
        first = selection.attempt or (1 if selection.tail is None else latest)
        self._event_id, self._attempt, *self._offsets = map(int, (cursor or f"0.{first}").split("."))
        if not cursor and selection.tail is not None:
            paths = [self._ctx.folder(job_id).replica(first, name).model_log for name in self._selected(first)]
            self._offsets = [tail_offset(path, selection.tail) for path in paths]

    @property
    def cursor(self) -> str:
        """Just after the item yielded last: its event, its attempt, and an offset for each replica."""
        offsets = [source.reader.offset for source in self._sources] or self._offsets
        return ".".join(map(str, (self._event_id, self._attempt, *offsets)))

    def poll(self, *, last: bool) -> Iterator[Output | Event | Job]:
        """Whatever is new. The job itself closes the stream, once it has ended or if this poll is the `last`."""
        # The database first: all output of an attempt that it shows as ended is in the files by now.
        with self._ctx.db.read() as session:
            row = find_job(session, self._caller, self._job_id)
            self._note_attempts(row)
            self.is_closing = row.status in ENDED or last
            job = job_view(self._ctx, self._caller, row) if self.is_closing else None
            events = events_after(session, row, self._event_id)
        for event in events:
            yield from self._output_up_to(event.attempt if event.type in _CLOSING else event.attempt - 1)
            self._event_id = event.id
            yield event
        yield from self.poll_files()
        if job is not None:
            yield job

    def poll_files(self) -> Iterator[Output]:
        """In place of `poll`, while the job has not changed since that."""
        return self._output_up_to(max(self._replicas, default=0))

    def has_unread_output(self) -> bool:
        return any(source.reader.is_behind() for source in self._sources)

    def _note_attempts(self, job: JobRow) -> None:
        self._replicas = {attempt.number: replica_names(attempt) for attempt in job.attempts}
        self._ended_attempts = {attempt.number for attempt in job.attempts if attempt.ended_at is not None}

    def _selected(self, attempt: int) -> list[str]:
        return [name for name in self._replicas.get(attempt, ()) if self._selection.replica in (None, name)]

    def _output_up_to(self, attempt: int) -> Iterator[Output]:
        while self._attempt <= min(attempt, self._selection.attempt or attempt):
            ended = self._attempt in self._ended_attempts
            for source in self._open_sources():
                yield from self._read(source, final=ended)
            if not ended:
                return
            self._attempt, self._sources, self._offsets = self._attempt + 1, [], []

    def _open_sources(self) -> list[_Source]:
        if not self._sources:
            offsets, folder = iter(self._offsets), self._ctx.folder(self._job_id)
            self._sources = [
                _Source(name, LineReader(folder.replica(self._attempt, name).model_log, next(offsets, 0)))
                for name in self._selected(self._attempt)
            ]
        return self._sources

    def _read(self, source: _Source, *, final: bool) -> Iterator[Output]:
        for lines in source.reader.read(final=final):
            if lines:
                source.live = None
                yield Output(attempt=self._attempt, replica=source.replica, lines=lines)
        # Once a poll, however often the line was redrawn.
        if (live := source.reader.live) != source.live:
            source.live = live
            yield Output(attempt=self._attempt, replica=source.replica, lines=[], live=live)


def _check_selection(selection: Selection, job: JobRow) -> None:
    attempt, replica = selection.attempt, selection.replica
    if attempt is not None and attempt > job.attempt:
        raise NotFound(f"attempt: this job has no attempt {attempt}. It has had {job.attempt}.", field="attempt")
    names = [replica_name(demand.role, index) for demand in request_of(job).gang for index in range(demand.replicas)]
    if replica is not None and replica not in names:
        message = f"replica: this job has no replica {replica[:100]!r}. {suggest(replica, names[:10])}"
        raise NotFound(message, field="replica")
