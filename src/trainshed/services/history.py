"""A job's attempts as callers are shown them. The lost time is worked out only here, when someone asks."""

from collections.abc import Sequence

from trainshed.db.jobs import AttemptRow
from trainshed.jobfolder.lost_time import Run, discarded_seconds, read_reached
from trainshed.services.cluster import load_placement
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.views import moment, recorded_progress, replica_names
from trainshed.spec.attempts import Attempt, Attempts
from trainshed.spec.status import EndReason, Status


def list_attempts(ctx: Context, caller: Caller, job_id: str) -> Attempts:
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        rows = list(job.attempts)
    now = ctx.clock()
    discarded = _discarded(ctx, job_id, rows, now)
    items = [_view(ctx, job_id, row, discarded.get(row.number), now) for row in rows]
    waits = [(row.started_at or row.ended_at or now) - row.queued_at for row in rows[1:]]
    if rows and job.status == Status.QUEUED:
        waits.append(now - job.queued_at)
    waited = round(sum(max(wait, 0) for wait in waits), 3)
    in_vain = round(sum(item.discarded_seconds or 0 for item in items), 3)
    lost = round(in_vain + waited, 3)
    return Attempts(items=items, discarded_seconds=in_vain, waited_seconds=waited, lost_seconds=lost)


def _discarded(ctx: Context, job_id: str, rows: Sequence[AttemptRow], now: float) -> dict[int, float | None]:
    runs = {}
    for row in rows:
        if row.started_at is not None:
            names = replica_names(row) if len(rows) > 1 else ()
            reached = read_reached(ctx.folder(job_id), row.number, names, row.started_at)
            completed = row.end_reason in (EndReason.COMPLETED, EndReason.UPLOAD_FAILED)
            ended_at = max(row.ended_at or now, row.started_at)
            runs[row.number] = Run(row.started_at, ended_at, row.resumed_from_step, reached, completed)
    never_ran = {row.number: 0.0 for row in rows if row.started_at is None and row.ended_at is not None}
    return never_ran | dict(zip(runs, discarded_seconds(list(runs.values())), strict=True))


def _view(ctx: Context, job_id: str, row: AttemptRow, discarded: float | None, now: float) -> Attempt:
    live = recorded_progress(ctx, job_id, row.number, replica_names(row)) if row.ended_at is None else None
    return Attempt(
        number=row.number,
        nodes=sorted({slot.node for slot in load_placement(row.placement)}),
        queued_at=moment(row.queued_at),
        started_at=moment(row.started_at) if row.started_at else None,
        ended_at=moment(row.ended_at) if row.ended_at else None,
        run_seconds=round(max((row.ended_at or now) - row.started_at, 0), 3) if row.started_at else 0,
        end_reason=row.end_reason,
        cause=row.diagnosis["cause"] if row.diagnosis else None,
        message=row.end_message,
        exit_code=row.exit_code,
        failed_replica=row.failed_replica,
        resumed_from_step=row.resumed_from_step,
        last_step=live.step if live else row.last_step,
        discarded_seconds=None if discarded is None else round(discarded, 3),
    )
