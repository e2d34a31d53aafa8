"""Why a queued job is not in the scheduler's line yet."""

from trainshed.db.jobs import JobRow
from trainshed.services.context import Context
from trainshed.services.health import has_room
from trainshed.services.views import moment
from trainshed.spec.explanation import Explanation
from trainshed.spec.status import EndReason, UploadStatus
from trainshed.spec.units import describe_duration


def explain_full_disk(ctx: Context) -> Explanation | None:
    if has_room(ctx):
        return None
    advice = "Free some space, as with `trainshed job release JOB` and then `trainshed job purge JOB`."
    summary = "The server's disk is full, so no job is started until there is room."
    return Explanation(cause="disk_full", summary=summary, evidence=[], advice=[advice])


def explain_hold(job: JobRow, now: float) -> Explanation | None:
    """None for a job that `waiting_requests` gives."""
    evidence = [f"Attempt {attempt.number} ended: {attempt.end_message}" for attempt in job.attempts[-1:]]
    if job.upload_status == UploadStatus.UPLOADING:
        summary = "It starts once the outputs of its last attempt have been uploaded."
        return Explanation(cause="uploading", summary=summary, evidence=evidence, advice=[])
    if job.retry_at is None or job.retry_at <= now:
        return None
    if job.attempts and job.attempts[-1].end_reason == EndReason.EVICTED:
        summary = f"The cluster did not start it. It is in line again in {describe_duration(job.retry_at - now)}."
        return Explanation(cause="not_placed", summary=summary, evidence=evidence, advice=[])
    summary = (
        f"It backs off after a fault. Retry {job.retries_spent} of {job.spec['retries']} may start at "
        f"{moment(job.retry_at):%Y-%m-%d %H:%M:%S} UTC, in {describe_duration(job.retry_at - now)}."
    )
    advice = f"To try at once: `trainshed job stop {job.id}`, then `trainshed job resume {job.id}`."
    return Explanation(cause="backing_off", summary=summary, evidence=evidence, advice=[advice])
