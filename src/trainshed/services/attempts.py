"""The transactions by which the controller moves attempts along. It acts for no caller."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, replace

from sqlalchemy import Executable, bindparam, select
from sqlalchemy.orm import Session, joinedload

from trainshed.backends.protocol import AttemptKey
from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.diagnosis.outcome import Outcome, why_not_again
from trainshed.launch.model import Addresses
from trainshed.scheduler.model import Eviction, Holder, NodeVerdict, Request, Start, describe_placement
from trainshed.services.backoff import backoff_seconds, pause_after_rejection
from trainshed.services.cluster import ACTIVE_ATTEMPTS, holder_of, request_of, seconds_run
from trainshed.services.context import Context
from trainshed.services.jobs import job_by_id
from trainshed.services.lifecycle import FAULTS, begin_stopping, record_event, status_after, transition
from trainshed.services.model_evaluations import note_evaluation
from trainshed.services.submission import queue_evaluation
from trainshed.services.uploads import UploadResult
from trainshed.spec.parse import JobSpec, load_spec
from trainshed.spec.replies import Progress
from trainshed.spec.status import EndReason, Status, UploadStatus
from trainshed.spec.units import describe_duration, parse_duration

_ACTIVE_AMONG = ACTIVE_ATTEMPTS.where(JobRow.serial.in_(bindparam("serials", expanding=True)))
_WITH_ATTEMPTS = select(JobRow).where(JobRow.id == bindparam("id")).options(joinedload(JobRow.attempts))


@dataclass(frozen=True)
class ActiveAttempt:
    """An attempt that holds resources, as the database last had it."""

    key: AttemptKey
    spec: JobSpec
    #: Its `run_seconds` are as of that time too. `holder_at` brings them up to date.
    holder: Holder
    addresses: Addresses
    started_at: float | None
    #: The running time of the job's earlier attempts.
    earlier_seconds: float
    progress_lines: int
    #: Why it is stopping, if it is.
    stop_outcome: Outcome | None
    kill_requested: bool

    def holder_at(self, now: float) -> Holder:
        return replace(self.holder, run_seconds=seconds_run(self.started_at, now))


@dataclass(frozen=True)
class Update:
    """What the controller has learned about an attempt."""

    progress: Sequence[str] = ()
    started_at: float | None = None
    outcome: Outcome | None = None
    #: Set once every process is gone.
    ended_at: float | None = None
    #: Goes with `ended_at`, for a job that has outputs.
    upload: UploadResult | None = None


def active_attempts(ctx: Context) -> list[ActiveAttempt]:
    with ctx.db.read() as session:
        return [_active(ctx, job, attempt) for job, attempt in session.execute(ACTIVE_ATTEMPTS)]


class ActiveAttempts:
    """What `active_attempts` gives, kept between passes. Only the jobs that were written meanwhile are read again."""

    def __init__(self, ctx: Context) -> None:
        self._ctx, self._stale = ctx, ctx.db.job_writes.watch()
        self._by_serial: dict[int, ActiveAttempt] = {}

    def read(self) -> list[ActiveAttempt]:
        with self._stale.taken() as stale:
            if stale is None:
                self._by_serial = self._fresh(ACTIVE_ATTEMPTS, {}, [])
            elif stale:
                earlier = [self._by_serial.pop(serial) for serial in stale & self._by_serial.keys()]
                self._by_serial |= self._fresh(_ACTIVE_AMONG, {"serials": [*stale]}, earlier)
        return [attempt for _, attempt in sorted(self._by_serial.items())]

    def _fresh(
        self, query: Executable, values: dict[str, list[int]], earlier: Iterable[ActiveAttempt]
    ) -> dict[int, ActiveAttempt]:
        """An attempt's spec never changes, so it is not parsed again for those that were read `earlier`."""
        specs = {(each.key.job_id, each.key.number): each.spec for each in earlier}
        with self._ctx.db.read() as session:
            return {
                job.serial: _active(self._ctx, job, attempt, specs.get((job.id, attempt.number)))
                for job, attempt in session.execute(query, values)
            }


def admit(
    ctx: Context, start: Start, addresses: Addresses, verdicts: Iterable[NodeVerdict], scheduled: Request | None = None
) -> ActiveAttempt | None:
    """Stores the intent to start an attempt.

    None if the job was stopped since it was `scheduled`, or asks for something else by now, having been resumed.
    """
    with ctx.db.write() as session:
        job = job_by_id(session, start.job_id)
        request = request_of(job)
        if job.status != Status.QUEUED or scheduled not in (None, request):
            return None
        job.attempt += 1
        attempt = AttemptRow(
            job_serial=job.serial,
            number=job.attempt,
            placement=[asdict(slot) for slot in start.placement],
            node_verdicts=[asdict(verdict) for verdict in verdicts],
            addresses=asdict(addresses),
            progress_lines=0,
            queued_at=job.queued_at,
            **job.ownership(),
        )
        session.add(attempt)
        which = "Starting" if job.attempt == 1 else f"Starting attempt {job.attempt}"
        asked = sum(demand.replicas for demand in request.gang)
        fewer = f", of the {asked} replicas that it asked for" if len(start.placement) < asked else ""
        transition(ctx, session, job, Status.STARTING, f"{which} with {describe_placement(start.placement)}{fewer}.")
        return _active(ctx, job, attempt)


def preempt(ctx: Context, eviction: Eviction) -> None:
    with ctx.db.write() as session:
        job, claimant = job_by_id(session, eviction.job_id), job_by_id(session, eviction.claimant)
        if claimant.status != Status.QUEUED:  # it was stopped since it was scheduled
            return
        whom = f"job {claimant.id}" if claimant.tenant_id == job.tenant_id else "another tenant's job"
        why = f"the queue {job.queue!r} held more than its share" if eviction.reclaimed else "it has a higher priority"
        job.attempts[-1].evicted_for = claimant.id
        begin_stopping(ctx, session, job, EndReason.PREEMPTED, f"Preempted for {whom}, because {why}.")
    ctx.wake()


def evict(ctx: Context, job_id: str, node: str) -> None:
    with ctx.db.write() as session:
        message = f"Evicted, because the node {node} is being drained."
        begin_stopping(ctx, session, job_by_id(session, job_id), EndReason.EVICTED, message)
    ctx.wake()


def apply_update(ctx: Context, key: AttemptKey, update: Update, progress: Progress | None = None) -> None:
    """The job is read afresh here, since a user may have stopped it after the controller looked."""
    with ctx.db.write() as session:
        job = session.scalars(_WITH_ATTEMPTS, {"id": key.job_id}).unique().one()
        attempt = job.attempts[-1]
        for line in update.progress[attempt.progress_lines :]:
            record_event(ctx, session, job, "progress", line)
            attempt.progress_lines += 1
        if update.started_at is not None and attempt.started_at is None:
            attempt.started_at = update.started_at
            job.started_at = job.started_at or update.started_at
            if job.status == Status.STARTING:
                transition(ctx, session, job, Status.RUNNING, "Running.")
        if update.outcome is not None:
            begin_stopping(ctx, session, job, update.outcome.reason, update.outcome.message)
            if update.ended_at is not None:
                outcome = _after_upload(job, update.outcome, update.upload)
                _end_attempt(job, attempt, outcome, update.ended_at, progress)
                _conclude(ctx, session, job, outcome, update.upload)


def note_progress(ctx: Context, job_id: str, message: str) -> None:
    with ctx.db.write() as session:
        record_event(ctx, session, job_by_id(session, job_id), "progress", message)


def note_resumed(ctx: Context, key: AttemptKey, step: int | None, messages: Sequence[str]) -> None:
    with ctx.db.write() as session:
        job = job_by_id(session, key.job_id)
        job.attempts[-1].resumed_from_step = step
        for message in messages:
            record_event(ctx, session, job, "progress", message)


def _after_upload(job: JobRow, outcome: Outcome, upload: UploadResult | None) -> Outcome:
    """A job has not succeeded until its outputs have arrived. Any other end stands."""
    if upload is None:
        return outcome
    job.upload_status, job.upload_error = upload.status, upload.error
    is_short = outcome.reason is EndReason.COMPLETED and upload.status is not UploadStatus.DONE
    return replace(outcome, reason=EndReason.UPLOAD_FAILED) if is_short else outcome


def _end_attempt(job: JobRow, attempt: AttemptRow, outcome: Outcome, at: float, progress: Progress | None) -> None:
    attempt.end_reason, attempt.end_message, attempt.ended_at = outcome.reason, outcome.message, at
    attempt.exit_code, attempt.failed_replica = outcome.exit_code, outcome.replica
    if outcome.reason is not EndReason.HUNG:  # which was diagnosed while it ran
        attempt.diagnosis = outcome.diagnosis.stored_for(job.id) if outcome.diagnosis else None
    if progress is not None:
        attempt.last_step, attempt.total_steps = progress.step, progress.total_steps
    if attempt.started_at is not None:
        job.run_seconds += max(at - attempt.started_at, 0)


def _conclude(ctx: Context, session: Session, job: JobRow, outcome: Outcome, upload: UploadResult | None) -> None:
    retries = job.spec["retries"]
    retries_left, message = retries - job.retries_spent, outcome.message
    if retries_left > 0 and (why := why_not_again(outcome, job.spec["on_hang"])):
        retries_left, message = 0, f"{message} {why}"
    status = status_after(outcome.reason, retries_left=retries_left, stop_requested=job.stop_requested)
    timeout = job.spec.get("timeout")
    if status is Status.QUEUED and timeout and job.run_seconds >= parse_duration(timeout).total_seconds():
        status, message = Status.STOPPED, f"{message} It is not tried again, because its timeout of {timeout} is over."
    elif status is Status.QUEUED and outcome.reason in FAULTS:
        job.retries_spent += 1
        pause_seconds = backoff_seconds(ctx.settings, job)
        job.retry_at = ctx.clock() + pause_seconds
        pause = f", in {describe_duration(pause_seconds)}" if pause_seconds >= 1 else ""
        message += f" Queued again: retry {job.retries_spent} of {retries}{pause}."
    elif status is Status.QUEUED:
        message += " Queued again, with no retry spent."
        if ctx.cluster is not None and outcome.reason is EndReason.EVICTED and job.attempts[-1].started_at is None:
            job.retry_at = ctx.clock() + pause_after_rejection(ctx.settings, job)
    elif status is Status.STOPPED and outcome.reason not in (EndReason.STOPPED, EndReason.TIMEOUT):
        message += " It is not tried again, because a stop was requested."
    elif status is Status.SUCCEEDED:
        queue_evaluation(ctx, session, job)
        note_evaluation(ctx, session, job)
    if upload is not None:
        message += upload.remark(job.id, has_ended=status is not Status.QUEUED)
    transition(ctx, session, job, status, message)


def _active(ctx: Context, job: JobRow, attempt: AttemptRow, spec: JobSpec | None = None) -> ActiveAttempt:
    holder = holder_of(job, attempt, ctx.clock())
    return ActiveAttempt(
        key=AttemptKey(job.id, attempt.number, tuple(slot.replica for slot in holder.placement)),
        spec=spec or load_spec(job.spec),
        holder=holder,
        addresses=Addresses(**attempt.addresses),
        started_at=attempt.started_at,
        earlier_seconds=job.run_seconds,
        progress_lines=attempt.progress_lines,
        kill_requested=job.kill_requested,
        stop_outcome=Outcome(EndReason(attempt.end_reason), attempt.end_message or "") if attempt.end_reason else None,
    )
