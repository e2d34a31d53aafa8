"""The transactions by which a hang is suspected, and the suspicion dropped. They act for no caller."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlalchemy.orm import Session

from trainshed.backends.protocol import AttemptKey
from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.diagnosis.diagnose import diagnosis_of
from trainshed.services.context import Context
from trainshed.services.jobs import job_by_id
from trainshed.services.lifecycle import begin_stopping, record_event
from trainshed.spec.hangs import SUSPECTED
from trainshed.spec.stacks import Stacks
from trainshed.spec.status import EndReason, Status
from trainshed.spec.units import describe_duration

#: NCCL says that it has timed out, which is output, and takes some minutes more to end the process.
_LAST_GASP_SECONDS = 300


@dataclass(frozen=True)
class Quiet:
    """A spell without progress."""

    #: How much the attempt had reported when it began.
    reported_bytes: int
    since: float
    is_suspected: bool = False


def stored_quiet(ctx: Context, key: AttemptKey) -> Quiet | None:
    with ctx.db.read() as session:
        attempt = job_by_id(session, key.job_id).attempts[key.number - 1]
        if attempt.quiet_since is None or attempt.quiet_bytes is None:
            return None
        return Quiet(attempt.quiet_bytes, attempt.quiet_since, attempt.diagnosis is not None)


def store_quiet(ctx: Context, key: AttemptKey, quiet: Quiet) -> None:
    """So that the next server counts on from here. A new spell ends the suspicion of the last."""
    with _running(ctx, key) as (session, job):
        if job is not None:
            attempt = job.attempts[-1]
            if attempt.diagnosis is not None:
                pause = describe_duration(quiet.since - (attempt.quiet_since or 0))
                record_event(ctx, session, job, "hang_cleared", f"Making progress again, after {pause} without any.")
            attempt.diagnosis = None
            attempt.quiet_bytes, attempt.quiet_since = quiet.reported_bytes, quiet.since


def store_stacks(ctx: Context, key: AttemptKey, quiet: Quiet, stacks: Stacks) -> None:
    """Of a job that is not suspected yet. They are shown only if it ends in this spell."""
    with _running(ctx, key) as (_, job):
        if job is not None and (attempt := job.attempts[-1]).diagnosis is None:
            attempt.stacks = stacks.model_dump(mode="json")
            attempt.quiet_bytes, attempt.quiet_since = quiet.reported_bytes, quiet.since


def telling_stacks(attempt: AttemptRow) -> Stacks | None:
    """Those of the hang that it is suspected of, or of the silence in which it was ended."""
    if attempt.quiet_since is None or not attempt.stacks:
        return None
    stacks = Stacks(**attempt.stacks)
    if attempt.diagnosis and attempt.diagnosis["cause"] == "hung":
        return stacks
    if attempt.ended_at is None or attempt.end_reason == EndReason.COMPLETED:
        return None
    # A later spell began when the one of the stacks ended.
    is_same_spell = attempt.quiet_since <= stacks.taken_at.timestamp()
    return stacks if is_same_spell or attempt.ended_at < attempt.quiet_since + _LAST_GASP_SECONDS else None


def record_hang(ctx: Context, key: AttemptKey, quiet: Quiet, stacks: Stacks, evidence: list[str]) -> None:
    """Writes the one event of type `hang` for this spell, and acts as `on_hang` says."""
    with _running(ctx, key) as (session, job):
        if job is None or (attempt := job.attempts[-1]).diagnosis is not None:
            return
        pause, only_warns = describe_duration(ctx.clock() - quiet.since), job.spec["on_hang"] == "warn"
        verdict = SUSPECTED if only_warns else "It hung"
        summary = f"{verdict}: no output, metric or checkpoint for {pause}. {stacks.summary}"
        diagnosis = diagnosis_of("hung", summary, evidence)
        if only_warns:
            diagnosis.advice.append("`on_hang: restart` or `on_hang: stop` ends a job that hangs. This one goes on.")
        attempt.diagnosis = diagnosis.model_dump(mode="json")
        attempt.stacks = stacks.model_dump(mode="json")
        attempt.quiet_bytes, attempt.quiet_since = quiet.reported_bytes, quiet.since
        record_event(ctx, session, job, "hang", summary)
        if not only_warns:
            begin_stopping(ctx, session, job, EndReason.HUNG, summary)
    ctx.wake()


@contextmanager
def _running(ctx: Context, key: AttemptKey) -> Iterator[tuple[Session, JobRow | None]]:
    """No job, if that attempt has begun to stop meanwhile."""
    with ctx.db.write() as session:
        job = job_by_id(session, key.job_id)
        yield session, job if job.status == Status.RUNNING and job.attempt == key.number else None
