"""The transactions by which a hang is suspected, and the suspicion dropped. They act for no caller."""

from trainshed.backends.protocol import AttemptKey
from trainshed.services.context import Context
from trainshed.services.jobs import job_by_id
from trainshed.services.lifecycle import begin_stopping, record_event
from trainshed.spec.explanation import Diagnosis
from trainshed.spec.status import EndReason, Status


def record_hang(ctx: Context, key: AttemptKey, diagnosis: Diagnosis) -> None:
    """Writes the one event of type `hang` for this spell without progress, and acts as `on_hang` says."""
    with ctx.db.write() as session:
        job = job_by_id(session, key.job_id)
        attempt = job.attempts[-1]
        if job.status != Status.RUNNING or attempt.number != key.number or attempt.diagnosis is not None:
            return
        attempt.diagnosis = diagnosis.model_dump(mode="json")
        record_event(ctx, session, job, "hang", diagnosis.summary)
        if job.spec["on_hang"] != "warn":
            begin_stopping(ctx, session, job, EndReason.HUNG, diagnosis.summary)
    ctx.wake()
