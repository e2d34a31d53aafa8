"""Puts jobs in the queue."""

import hashlib
import json
import secrets
from collections.abc import Mapping
from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.db.people import ProjectRow
from trainshed.db.resources import QueueRow
from trainshed.services.accounts import find_named
from trainshed.services.checks import check_files, check_fit, pin_references
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.lifecycle import record_event
from trainshed.services.views import dump_parts, job_view, replica_views
from trainshed.spec.changes import apply_changes
from trainshed.spec.errors import Conflict
from trainshed.spec.parse import JobSpec, dump_spec, load_spec, parse_spec
from trainshed.spec.replies import Job, JobCheck
from trainshed.spec.status import Status
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import EvaluationSpec, FinetuneSpec

# No vowels, so no words, and nothing that looks like something else. An id starts with a letter, so that it is a
# valid host name and is never read as a number.
_ID_LETTERS = "bcdfghjkmnpqrstvwxz"
_ID_CHARACTERS = _ID_LETTERS + "23456789"
_ID_LENGTH = 8


def check_job(ctx: Context, caller: Caller, data: object) -> JobCheck:
    spec = parse_spec(data)
    _, placement = check_fit(ctx, spec)
    check_files(ctx, caller, spec)
    with ctx.db.read() as session:
        spec, _ = _resolve(session, caller, spec)
    return JobCheck(spec=dump_spec(spec), replicas=replica_views(placement))


def submit_job(ctx: Context, caller: Caller, data: object, request_key: str | None = None) -> Job:
    """With a `request_key`, a request that is sent again gives the job that it made the first time."""
    spec = parse_spec(data)
    gang, _ = check_fit(ctx, spec)
    check_files(ctx, caller, spec)
    if isinstance(spec, TrainingSpec) and spec.code is not None:
        ctx.blobs(caller.tenant_id).keep(spec.code)
    request_sha256 = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest() if request_key else None
    with ctx.db.write() as session:
        job = _earlier_job(session, caller, request_key, request_sha256) if request_key else None
        if job is None:
            spec, columns = _resolve(session, caller, spec)
            columns |= {"gang": dump_parts(gang), "request_key": request_key, "request_sha256": request_sha256}
            job = _enqueue(ctx, session, spec, f"Submitted by {caller.user}.", columns)
        view = job_view(ctx, caller, job)
    ctx.wake()
    return view


def resubmit_job(ctx: Context, caller: Caller, job_id: str, changes: Mapping[str, Any], request_key: str | None) -> Job:
    """A new job with the same spec, snapshot and dataset versions."""
    with ctx.db.read() as session:
        data = find_job(session, caller, job_id).spec
    return submit_job(ctx, caller, apply_changes(data, changes), request_key)


def queue_evaluation(ctx: Context, session: Session, finetune: JobRow) -> None:
    """Queues the evaluation that a fine-tune asked for, if any. All that it needs was checked with the fine-tune."""
    spec = load_spec(finetune.spec)
    if not isinstance(spec, FinetuneSpec) or spec.evaluate is None:
        return
    shared = {"project", "queue", "priority", "resources", "env", "submitter_env", "retries", "grace_period"}
    evaluation = EvaluationSpec(
        name=f"{finetune.name[:45]}-eval",
        finetune_job=finetune.id,
        **spec.model_dump(mode="json", include=shared),
        **spec.evaluate.model_dump(mode="json"),
    )
    columns = {"queue_id": finetune.queue_id, "gang": finetune.gang, **finetune.ownership()}
    finetune.evaluation_job_id = _enqueue(ctx, session, evaluation, f"Queued by fine-tune {finetune.id}.", columns).id


def _resolve(session: Session, caller: Caller, spec: JobSpec) -> tuple[JobSpec, dict[str, Any]]:
    """The spec with its references pinned, and the columns that say whose the job is."""
    columns = {
        "tenant_id": caller.tenant_id,
        "owner_id": caller.user_id,
        "project_id": find_named(session, caller, ProjectRow, spec.project).id,
        "queue_id": find_named(session, caller, QueueRow, spec.queue).id,
    }
    return pin_references(session, caller, spec), columns


def _earlier_job(session: Session, caller: Caller, request_key: str, request_sha256: str | None) -> JobRow | None:
    job = session.scalar(select(JobRow).where(JobRow.owner_id == caller.user_id, JobRow.request_key == request_key))
    if job is not None and job.request_sha256 != request_sha256:
        message = f"This Idempotency-Key already made job {job.id}, from another spec. Use a new key for a new job."
        raise Conflict(message, code="key_reused")
    return job


def _enqueue(ctx: Context, session: Session, spec: JobSpec, message: str, columns: Mapping[str, Any]) -> JobRow:
    job = JobRow(
        id=_new_id(session),
        name=spec.name or _default_name(spec),
        priority=spec.priority.level,
        spec=dump_spec(spec),
        status=Status.QUEUED,
        message=message,
        created_at=ctx.clock(),
        attempts=[],
        **columns,
    )
    session.add(job)
    session.flush()
    record_event(ctx, session, job, Status.QUEUED, message)
    return job


def _new_id(session: Session) -> str:
    while True:
        job_id = secrets.choice(_ID_LETTERS) + "".join(secrets.choice(_ID_CHARACTERS) for _ in range(_ID_LENGTH - 1))
        if session.scalar(select(JobRow.serial).where(JobRow.id == job_id)) is None:
            return job_id


def _default_name(spec: JobSpec) -> str:
    if isinstance(spec, TrainingSpec):
        words = spec.command if isinstance(spec.command, list) else spec.command.split()
        name = PurePosixPath(next((word for word in words if word.endswith((".py", ".sh"))), words[0])).stem
    else:
        name = (spec.dataset or "").partition("@")[0]
    return name if 2 <= len(name) <= 50 and name.isprintable() else spec.kind
