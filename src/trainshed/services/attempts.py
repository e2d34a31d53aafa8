"""The transactions by which the controller moves attempts along. It acts for no caller."""

from collections.abc import Generator, Sequence
from dataclasses import asdict, dataclass

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.backends.protocol import AttemptKey
from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.diagnosis.outcome import Outcome
from trainshed.launch.model import Addresses, Inputs, TunedModel
from trainshed.scheduler.model import Gang, Placement, describe_placement
from trainshed.services.context import Context
from trainshed.services.datasets import records_file
from trainshed.services.lifecycle import FAULTS, begin_stopping, record_event, status_after, transition
from trainshed.services.submission import queue_evaluation
from trainshed.services.views import dump_parts, load_gang, load_placement
from trainshed.spec.parse import JobSpec, load_spec
from trainshed.spec.replies import Progress
from trainshed.spec.status import ACTIVE, EndReason, Status
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import EvaluationSpec


@dataclass(frozen=True)
class ActiveAttempt:
    """An attempt that holds resources, as the database last had it."""

    key: AttemptKey
    status: Status
    tenant_id: int
    spec: JobSpec
    placement: Placement
    addresses: Addresses
    started_at: float | None
    #: The running time of the job's earlier attempts.
    earlier_seconds: float
    progress_lines: int
    #: Why it is stopping, if it is.
    stop_outcome: Outcome | None


@dataclass(frozen=True)
class Update:
    """What the controller has learned about an attempt."""

    progress: Sequence[str] = ()
    started_at: float | None = None
    outcome: Outcome | None = None
    #: Set once every process is gone.
    ended_at: float | None = None


def active_attempts(ctx: Context) -> list[ActiveAttempt]:
    is_current = (AttemptRow.job_serial == JobRow.serial) & (AttemptRow.number == JobRow.attempt)
    query = select(JobRow, AttemptRow).join(AttemptRow, is_current).where(JobRow.status.in_(ACTIVE))
    with ctx.db.read() as session:
        return [_active(job, attempt) for job, attempt in session.execute(query)]


def waiting_jobs(session: Session) -> Generator[tuple[str, Gang], None, None]:
    """By priority, then in the order of submission. Rows are fetched only as far as they are read."""
    query = select(JobRow.id, JobRow.gang).where(JobRow.status == Status.QUEUED)
    for priority in (3, 2, 1):
        with session.connection().execute(query.where(JobRow.priority == priority).order_by(JobRow.serial)) as rows:
            yield from ((job_id, load_gang(gang)) for job_id, gang in rows)


def admit(ctx: Context, job_id: str, placement: Placement, addresses: Addresses) -> ActiveAttempt | None:
    """Stores the intent to start an attempt. None if the job was stopped since it was scheduled."""
    with ctx.db.write() as session:
        job = _job(session, job_id)
        if job.status != Status.QUEUED:
            return None
        job.attempt += 1
        attempt = AttemptRow(job_serial=job.serial, number=job.attempt, progress_lines=0, **job.ownership())
        attempt.placement, attempt.addresses = dump_parts(placement), asdict(addresses)
        session.add(attempt)
        which = "Starting" if job.attempt == 1 else f"Starting attempt {job.attempt}"
        transition(ctx, session, job, Status.STARTING, f"{which} with {describe_placement(placement)}.")
        return _active(job, attempt)


def launch_inputs(ctx: Context, attempt: ActiveAttempt) -> Inputs:
    spec = attempt.spec
    if isinstance(spec, TrainingSpec):
        snapshot = spec.code and ctx.blobs(attempt.tenant_id).find(spec.code)
        if spec.code and not snapshot:
            raise FileNotFoundError(f"the snapshot {spec.code} has been removed from the server's data folder")
        return Inputs(snapshot=snapshot or None)
    with ctx.db.read() as session:
        dataset = records_file(ctx, session, attempt.tenant_id, spec.dataset) if spec.dataset else None
        if not isinstance(spec, EvaluationSpec) or spec.finetune_job is None:
            return Inputs(dataset=dataset)
        base = _job(session, spec.finetune_job).spec["model"]
    return Inputs(dataset=dataset, tuned=TunedModel(base, ctx.folder(spec.finetune_job)))


def apply_update(ctx: Context, key: AttemptKey, update: Update, progress: Progress | None = None) -> None:
    """The job is read afresh here, since a user may have stopped it after the controller looked."""
    with ctx.db.write() as session:
        job = _job(session, key.job_id)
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
                _end_attempt(job, attempt, update.outcome, update.ended_at, progress)
                _conclude(ctx, session, job, update.outcome)


def _end_attempt(job: JobRow, attempt: AttemptRow, outcome: Outcome, at: float, progress: Progress | None) -> None:
    attempt.end_reason, attempt.end_message, attempt.ended_at = outcome.reason, outcome.message, at
    attempt.exit_code, attempt.failed_replica = outcome.exit_code, outcome.replica
    if progress is not None:
        attempt.last_step, attempt.total_steps = progress.step, progress.total_steps
    if attempt.started_at is not None:
        job.run_seconds += max(at - attempt.started_at, 0)


def _conclude(ctx: Context, session: Session, job: JobRow, outcome: Outcome) -> None:
    retries = job.spec["retries"]
    status = status_after(outcome.reason, retries_left=retries - job.retries_spent, stop_requested=job.stop_requested)
    message = outcome.message
    if status is Status.QUEUED and outcome.reason in FAULTS:
        job.retries_spent += 1
        message += f" Queued again: retry {job.retries_spent} of {retries}."
    elif status is Status.QUEUED:
        message += " Queued again, with no retry spent."
    elif status is Status.STOPPED and outcome.reason not in (EndReason.STOPPED, EndReason.TIMEOUT):
        message += " It is not tried again, because a stop was requested."
    elif status is Status.SUCCEEDED:
        queue_evaluation(ctx, session, job)
    transition(ctx, session, job, status, message)


def _job(session: Session, job_id: str) -> JobRow:
    return session.scalars(select(JobRow).where(JobRow.id == job_id)).one()


def _active(job: JobRow, attempt: AttemptRow) -> ActiveAttempt:
    placement = load_placement(attempt.placement)
    return ActiveAttempt(
        key=AttemptKey(job.id, attempt.number, tuple(slot.replica for slot in placement)),
        status=Status(job.status),
        tenant_id=job.tenant_id,
        spec=load_spec(job.spec),
        placement=placement,
        addresses=Addresses(**attempt.addresses),
        started_at=attempt.started_at,
        earlier_seconds=job.run_seconds,
        progress_lines=attempt.progress_lines,
        stop_outcome=Outcome(EndReason(attempt.end_reason), attempt.end_message or "") if attempt.end_reason else None,
    )
