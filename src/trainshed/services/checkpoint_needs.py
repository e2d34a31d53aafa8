"""Which other jobs cannot do without a fine-tune's checkpoints."""

from collections.abc import Iterator

from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.services.jobs import jobs_naming
from trainshed.spec.status import ENDED


def why_checkpoint_is_needed(session: Session, job: JobRow, step: int | None = None) -> str | None:
    """Sentences that say who needs the checkpoint of that step, or of any, and what to do about it."""
    for other in jobs_naming(session, job) if job.spec["kind"] == "finetune" else ():
        read = _step_read(other, job.id)
        if read is None or step not in (None, read):
            continue
        if live := next((each for each in _with_followers(session, other) if each.status not in ENDED), None):
            return f"Job {live.id} is {live.status}, and reads checkpoint {read}. Wait for that job, or stop it."
        if job.spec["method"] == "full" and other.spec.get("method") in ("lora", "qlora") and other.attempt > 0:
            return (
                f"Checkpoint {read} is the base of the adapter of job {other.id}. "
                "Save that adapter to the hub if you want it, then release and purge that job."
            )
    return None


def _step_read(reader: JobRow, job_id: str) -> int | None:
    origin = reader.spec.get("continue_from") or {**reader.spec, "job": reader.spec.get("finetune_job")}
    return origin.get("checkpoint") if origin["job"] == job_id else None


def _with_followers(session: Session, job: JobRow) -> Iterator[JobRow]:
    """An evaluation of a fine-tune, say, also loads what that began with."""
    yield job
    for other in jobs_naming(session, job):
        if other.serial > job.serial:
            yield from _with_followers(session, other)
