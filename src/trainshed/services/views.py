"""Job rows -> what callers are shown."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

from pydantic_core import to_json

from trainshed.db.jobs import AttemptRow, EventRow, JobRow
from trainshed.jobfolder.layout import OUTPUT, WORK
from trainshed.jobfolder.progress import read_progress
from trainshed.scheduler.model import Slot, replica_name
from trainshed.services.cluster import load_placement
from trainshed.services.context import Caller, Context
from trainshed.services.job_actions import OpenActions
from trainshed.services.job_facts import JobFacts, facts_of
from trainshed.spec.replies import Event, Job, Progress, Replica
from trainshed.spec.status import EndReason, Status


def replica_names(attempt: AttemptRow) -> tuple[str, ...]:
    return tuple(slot.replica for slot in load_placement(attempt.placement))


def job_view(ctx: Context, caller: Caller, job: JobRow) -> Job:
    return facts_view(ctx, caller, facts_of(job))


def facts_view(ctx: Context, caller: Caller, job: JobFacts) -> Job:
    return Job(**_Viewer(ctx, caller).fields(job))


def job_page_json(ctx: Context, caller: Caller, jobs: Sequence[JobFacts], next_cursor: str | None) -> bytes:
    """A `Page[Job]`, written without the models, which would be a third of a long list's time."""
    items = [*map(_Viewer(ctx, caller).fields, jobs)]
    return to_json({"items": items, "next_cursor": next_cursor}, inf_nan_mode="strings")


class _Viewer:
    """Gives every field of a `Job` as plain data. Paths are joined as text, which is much quicker."""

    def __init__(self, ctx: Context, caller: Caller) -> None:
        self._ctx, self._now = ctx, ctx.clock()
        self._jobs_root = str(ctx.home.jobs) if caller.local else None
        self._actions = OpenActions(caller)

    def fields(self, job: JobFacts) -> dict[str, Any]:
        spec, root, is_over = job.spec, self._jobs_root, job.attempt_ended_at is not None
        running_since = None if is_over else job.attempt_started_at
        released_at = moment(job.released_at) if job.released_at else None
        working_copy = f"{WORK}/{spec['code_name']}" if "code" in spec else WORK
        return {
            "id": job.id,
            "name": job.name,
            "kind": spec["kind"],
            "status": job.status,
            "message": job.message,
            "end_reason": _end_reason(job),
            "exit_code": job.attempt_exit_code if is_over else None,
            "failed_replica": job.attempt_failed_replica if is_over else None,
            "upload_status": job.upload_status,
            "upload_error": job.upload_error,
            "attempt": job.attempt,
            "tenant": job.tenant,
            "project": job.project,
            "queue": job.queue,
            "owner": job.owner,
            "priority": spec["priority"],
            "created_at": moment(job.created_at),
            "started_at": moment(job.started_at) if job.started_at else None,
            "ended_at": moment(job.ended_at) if job.ended_at else None,
            "retry_at": moment(job.retry_at) if job.retry_at else None,
            "released_at": released_at,
            "purge_at": released_at and released_at + self._ctx.settings.recycle_bin_retention,
            "run_seconds": round(job.run_seconds + (self._now - running_since if running_since else 0), 3),
            "progress": self._progress(job),
            "replicas": [*map(_replica_fields, job.attempt_placement or ())],
            "evaluation_job": job.evaluation_job_id,
            "output_dir": root and f"{root}/{job.id}/{OUTPUT}",
            "work_dir": root and spec.get("in_place", f"{root}/{job.id}/{working_copy}"),
            "actions": self._actions.on(job),
            "spec": spec,
        }

    def _progress(self, job: JobFacts) -> Progress | dict[str, int | None] | None:
        if job.attempt_placement is None or job.spec["kind"] == "inference":
            return None
        if job.attempt_ended_at is None:
            names = (replica_name(slot["role"], slot["index"]) for slot in job.attempt_placement)
            return recorded_progress(self._ctx, job.id, job.attempt, names)
        step = job.attempt_last_step
        return None if step is None else {"step": step, "total_steps": job.attempt_total_steps, "seconds_left": None}


def _end_reason(job: JobFacts) -> str | None:
    """The latest attempt's, unless a stop or the timeout kept another from following it."""
    if job.status == Status.STOPPED:
        return EndReason.STOPPED if job.stop_requested else EndReason.TIMEOUT
    return job.attempt_end_reason if job.attempt_ended_at is not None else None


def replica_views(slots: Iterable[Slot]) -> list[Replica]:
    return [Replica(**_replica_fields(asdict(slot))) for slot in slots]


def _replica_fields(slot: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "name": replica_name(slot["role"], slot["index"]),
        "node": slot["node"],
        "cpu": slot["millicpus"] / 1000,
        "memory_bytes": slot["memory_bytes"],
        "gpus": slot["gpus"],
        "gpu_compute_percent": slot["gpu_compute_percent"],
        "gpu_memory_percent": slot["gpu_memory_percent"],
    }


def event_view(event: EventRow) -> Event:
    return Event(id=event.id, time=moment(event.time), attempt=event.attempt, type=event.type, message=event.message)


def moment(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)


def recorded_progress(ctx: Context, job_id: str, attempt: int, replicas: Iterable[str]) -> Progress | None:
    return read_progress(ctx.folder(job_id).replica(attempt, name) for name in replicas)
