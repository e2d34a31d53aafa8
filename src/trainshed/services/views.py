"""Job rows -> what callers are shown."""

from collections.abc import Iterable
from datetime import UTC, datetime

from trainshed.db.jobs import AttemptRow, EventRow, JobRow
from trainshed.jobfolder.progress import read_progress
from trainshed.scheduler.model import Slot
from trainshed.services.cluster import load_placement
from trainshed.services.context import Caller, Context
from trainshed.services.job_actions import open_actions
from trainshed.spec.replies import Event, Job, Progress, Replica
from trainshed.spec.status import EndReason, Status


def replica_names(attempt: AttemptRow) -> tuple[str, ...]:
    return tuple(slot.replica for slot in load_placement(attempt.placement))


def job_view(ctx: Context, caller: Caller, job: JobRow) -> Job:
    attempt = job.attempts[-1] if job.attempts else None
    ended = attempt if attempt and attempt.ended_at is not None else None
    running_since = attempt.started_at if attempt and not ended else None
    folder = ctx.folder(job.id)
    working_copy = folder.work / job.spec["code_name"] if "code" in job.spec else folder.work
    return Job(
        id=job.id,
        name=job.name,
        kind=job.spec["kind"],
        status=job.status,
        message=job.message,
        end_reason=end_reason_of(job),
        exit_code=ended.exit_code if ended else None,
        failed_replica=ended.failed_replica if ended else None,
        upload_status=job.upload_status,
        upload_error=job.upload_error,
        attempt=job.attempt,
        tenant=job.tenant.name,
        project=job.project.name,
        queue=job.queue,
        owner=job.owner.name,
        priority=job.spec["priority"],
        created_at=moment(job.created_at),
        started_at=moment(job.started_at) if job.started_at else None,
        ended_at=moment(job.ended_at) if job.ended_at else None,
        retry_at=moment(job.retry_at) if job.retry_at else None,
        released_at=moment(job.released_at) if job.released_at else None,
        purge_at=moment(job.released_at) + ctx.settings.recycle_bin_retention if job.released_at else None,
        run_seconds=round(job.run_seconds + (ctx.clock() - running_since if running_since else 0), 3),
        progress=_progress(ctx, job, attempt) if attempt and job.spec["kind"] != "inference" else None,
        replicas=replica_views(load_placement(attempt.placement)) if attempt else [],
        evaluation_job=job.evaluation_job_id,
        output_dir=str(folder.output) if caller.local else None,
        work_dir=job.spec.get("in_place", str(working_copy)) if caller.local else None,
        actions=open_actions(caller, job),
        spec=job.spec,
    )


def end_reason_of(job: JobRow) -> str | None:
    """The latest attempt's, unless a stop or the timeout kept another from following it."""
    if job.status == Status.STOPPED:
        return EndReason.STOPPED if job.stop_requested else EndReason.TIMEOUT
    return job.attempts[-1].end_reason if job.attempts and job.attempts[-1].ended_at is not None else None


def replica_views(slots: Iterable[Slot]) -> list[Replica]:
    return [
        Replica(
            name=s.replica,
            node=s.node,
            cpu=s.millicpus / 1000,
            memory_bytes=s.memory_bytes,
            gpus=list(s.gpus),
            gpu_compute_percent=s.gpu_compute_percent,
            gpu_memory_percent=s.gpu_memory_percent,
        )
        for s in slots
    ]


def event_view(event: EventRow) -> Event:
    return Event(id=event.id, time=moment(event.time), attempt=event.attempt, type=event.type, message=event.message)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def recorded_progress(ctx: Context, job_id: str, attempt: int, replicas: Iterable[str]) -> Progress | None:
    return read_progress(ctx.folder(job_id).replica(attempt, name) for name in replicas)


def _progress(ctx: Context, job: JobRow, attempt: AttemptRow) -> Progress | None:
    if attempt.ended_at is None:
        return recorded_progress(ctx, job.id, attempt.number, replica_names(attempt))
    return None if attempt.last_step is None else Progress(step=attempt.last_step, total_steps=attempt.total_steps)
