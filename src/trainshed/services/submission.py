"""Puts jobs in the queue."""

import hashlib
import json
import secrets
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from sqlalchemy import bindparam, select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.scheduler.model import Node
from trainshed.scheduler.refusal import preview
from trainshed.services.algorithm_jobs import check_resources, with_algorithm
from trainshed.services.audit import audit
from trainshed.services.channels import pin_channels
from trainshed.services.checks import check_files, check_sandbox
from trainshed.services.cluster import request_columns, request_of
from trainshed.services.cluster_checks import check_plan_fits_back_end
from trainshed.services.context import Caller, Context
from trainshed.services.health import require_room
from trainshed.services.job_facts import facts_of_new
from trainshed.services.job_images import check_pullable, pin_image
from trainshed.services.job_limit import require_place
from trainshed.services.jobs import find_job, view_job
from trainshed.services.lifecycle import record_event
from trainshed.services.manifests import preview_manifests
from trainshed.services.permissions import require
from trainshed.services.planning import Plan, plan_job
from trainshed.services.projects import named_project
from trainshed.services.secrets import check_secrets
from trainshed.services.storage_checks import check_storages
from trainshed.services.topics import check_notify
from trainshed.services.tuning_check import check_tuning
from trainshed.services.tuning_references import pin_references
from trainshed.services.views import facts_view, job_view, replica_views
from trainshed.spec.changes import Resubmission, apply_changes
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput
from trainshed.spec.evaluation import EvaluationSpec
from trainshed.spec.fields import is_digest
from trainshed.spec.job import BaseJobSpec
from trainshed.spec.parse import JobSpec, check_growth, dump_spec, load_spec, parse_input, parse_spec
from trainshed.spec.replies import Job, JobCheck
from trainshed.spec.roles import Role
from trainshed.spec.status import Status
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec

# No vowels, so no words, and nothing that looks like something else. An id starts with a letter, so that it is a
# valid host name and is never read as a number.
_ID_LETTERS = "bcdfghjkmnpqrstvwxz"
_ID_CHARACTERS = _ID_LETTERS + "23456789"
_ID_LENGTH = 8
_SERIAL = select(JobRow.serial).where(JobRow.id == bindparam("id"))


def check_job(ctx: Context, caller: Caller, data: object, *, manifests: bool = False) -> JobCheck:
    spec, nodes = _read_spec(ctx, caller, data, is_whole=False), ctx.nodes()
    with ctx.db.read() as session:
        require_place(ctx, session, caller)
        plan, project_id = _resolve(ctx, session, caller, spec, nodes)
    check_sandbox(ctx, caller, plan.spec)
    check_pullable(ctx, caller, plan.spec, project_id)
    found = check_storages(ctx, caller, plan.spec, thorough=True)
    replicas = replica_views(preview(plan.idle_cluster, plan.request))
    finetune = check_tuning(ctx, caller, plan, project_id, whole=True)
    caveats = ctx.cluster.caveats() if ctx.cluster and len(replicas) > 1 else []
    return JobCheck(
        spec=dump_spec(plan.spec),
        replicas=replicas,
        notes=found.notes,
        warnings=[*found.warnings, *caveats],
        finetune=finetune,
        manifests=preview_manifests(ctx, caller, plan, project_id) if manifests else None,
    )


def submit_job(
    ctx: Context,
    caller: Caller,
    data: object,
    request_key: str | None = None,
    *,
    is_whole: bool = False,
    reuse: Callable[[Session, Caller, JobSpec], JobRow | None] | None = None,
) -> Job:
    """With a `request_key`, a request that is sent again gives the job that it made the first time.

    `is_whole` says that the settings of the job's algorithm are in `data` already. `reuse` may find a job that
    serves in place of a new one.
    """
    spec, nodes = _read_spec(ctx, caller, data, is_whole=is_whole), ctx.nodes()
    request_sha256 = hashlib.sha256(json.dumps(data, sort_keys=True).encode()).hexdigest() if request_key else None
    with ctx.db.read() as session:
        if earlier := _earlier_job(session, caller, request_key, request_sha256):
            return job_view(ctx, caller, earlier)
        require_room(ctx)
        if reuse is None:
            require_place(ctx, session, caller)
        plan, project_id = _resolve(ctx, session, caller, spec, nodes)
    check_sandbox(ctx, caller, plan.spec)
    check_pullable(ctx, caller, plan.spec, project_id)
    check_storages(ctx, caller, plan.spec)
    finetune = check_tuning(ctx, caller, plan, project_id, whole=False)
    warnings = "".join(f" Warning: {warning}" for warning in finetune.warnings) if finetune else ""

    columns: dict[str, Any] = {"tenant_id": caller.tenant_id, "project_id": project_id, "owner_id": caller.user_id}
    columns["trusted"] = caller.role is Role.ADMIN
    columns |= request_columns(plan.request) | {"request_key": request_key, "request_sha256": request_sha256}
    with ctx.db.write() as session:
        job = _earlier_job(session, caller, request_key, request_sha256)  # the same request may be here twice at once
        job = job or (reuse(session, caller, plan.spec) if reuse else None)
        if job is None:
            require_place(ctx, session, caller)
            if isinstance(spec, TrainingSpec) and spec.code is not None and is_digest(spec.code):
                ctx.blobs(caller.tenant_id).keep(spec.code)
            for digest in spec.uploads.values() if isinstance(spec, EvaluationSpec) else ():
                ctx.blobs(caller.tenant_id).keep(digest)
            job = _enqueue(ctx, session, plan.spec, f"Submitted by {caller.user}.{warnings}", columns)
            audit(ctx, session, caller, "job.create", job.id, tenant_id=job.tenant_id, detail=job.name)
            view = facts_view(ctx, caller, facts_of_new(job, caller, plan.spec.project))
        else:
            view = view_job(ctx, session, caller, job.id)
    ctx.wake()
    return view


def resubmit_job(ctx: Context, caller: Caller, job_id: str, body: object, request_key: str | None) -> Job:
    """A new job of the caller's, with the same spec, snapshot and dataset versions."""
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        if caller.role is Role.ADMIN and not job.trusted:
            message = (
                "This job was confined, and as an administrator's it would run unconfined. Let a member resubmit it."
            )
            raise Forbidden(message, code="would_run_unconfined")
        if job.owner_id != caller.user_id and job.spec["secrets"]:
            message = (
                f"{job.owner.name}'s code would be given your secrets of the same names. Create a job of your own."
            )
            raise Forbidden(message, code="would_get_secrets")
    changes = parse_input(Resubmission, body).changes
    if isinstance(code := changes.get("code"), str) and not is_digest(code):
        raise InvalidInput("code: resubmitting keeps the job's code. To run other code, create a job.", field="code")
    if changes.get("algorithm") is not None:
        message = "algorithm: resubmitting keeps the job's settings. To use another algorithm or version, create a job."
        raise InvalidInput(message, field="algorithm")
    changed = apply_changes(job.spec, changes)
    check_growth(job.spec, changed)
    return submit_job(ctx, caller, changed, request_key, is_whole=True)


def plan_again(ctx: Context, owner: Caller, data: Mapping[str, Any]) -> Plan:
    """Checks a stored job's rights, limits and references as they are now."""
    spec, nodes = _read_spec(ctx, owner, data, is_whole=True), ctx.nodes()
    with ctx.db.read() as session:
        plan, project_id = _resolve(ctx, session, owner, spec, nodes)
    check_sandbox(ctx, owner, plan.spec)
    check_pullable(ctx, owner, plan.spec, project_id)
    check_storages(ctx, owner, plan.spec)
    return plan


def queue_evaluation(ctx: Context, session: Session, finetune: JobRow) -> None:
    """Queues the evaluation that a fine-tune asked for, if any. All that it needs was checked with the fine-tune."""
    spec = load_spec(finetune.spec) if "evaluate" in finetune.spec else None
    if not isinstance(spec, FinetuneSpec) or spec.evaluate is None:
        return
    evaluation = EvaluationSpec(
        name=f"{finetune.name[:45]}-eval",
        finetune_job=finetune.id,
        trust_remote_code=spec.runs_model_code,
        resources=spec.resources.model_copy(update={"gpu": spec.resources.gpu and 1}),
        **spec.model_dump(
            mode="json",
            include=set(BaseJobSpec.model_fields) - {"name", "timeout", "replicas", "resources", "algorithm"},
        ),
        **spec.evaluate.model_dump(mode="json"),
    )
    request = request_of(finetune)
    one_replica = replace(request.gang[0], replicas=1, gpus=min(request.gang[0].gpus, 1))
    columns = (
        request_columns(replace(request, gang=(one_replica,))) | finetune.ownership() | {"trusted": finetune.trusted}
    )
    finetune.evaluation_job_id = _enqueue(ctx, session, evaluation, f"Queued by fine-tune {finetune.id}.", columns).id


def _read_spec(ctx: Context, caller: Caller, data: object, *, is_whole: bool) -> JobSpec:
    require(caller, Role.MEMBER, "submit jobs")
    spec = parse_spec(data if is_whole else with_algorithm(ctx, caller, data))
    check_files(ctx, caller, spec)
    return spec


def _resolve(ctx: Context, session: Session, caller: Caller, spec: JobSpec, nodes: Sequence[Node]) -> tuple[Plan, int]:
    """The plan, with every name in the spec checked, and the project's id."""
    project_id = named_project(session, caller, spec.project).id
    check_secrets(session, owner_id=caller.user_id, project_id=project_id, names=spec.secrets.values())
    check_notify(session, caller.tenant_id, spec.notify)
    spec = pin_channels(session, caller.tenant_id, spec)
    plan = plan_job(ctx, session, caller, project_id, pin_references(ctx, session, caller, spec), nodes)
    check_resources(session, caller, plan)
    plan = pin_image(session, caller, plan)
    check_plan_fits_back_end(ctx, session, caller, plan)
    return plan, project_id


def _earlier_job(
    session: Session, caller: Caller, request_key: str | None, request_sha256: str | None
) -> JobRow | None:
    if not request_key:
        return None
    job = session.scalar(select(JobRow).where(JobRow.owner_id == caller.user_id, JobRow.request_key == request_key))
    if job is not None and job.request_sha256 != request_sha256:
        message = f"This Idempotency-Key already made job {job.id}, from another spec. Use a new key for a new job."
        raise Conflict(message, code="key_reused")
    return job


def _enqueue(ctx: Context, session: Session, spec: JobSpec, message: str, columns: Mapping[str, Any]) -> JobRow:
    job = JobRow(
        id=_new_id(session),
        kind=spec.kind,
        name=spec.name or _default_name(spec),
        spec=dump_spec(spec),
        status=Status.QUEUED,
        message=message,
        created_at=ctx.clock(),
        queued_at=ctx.clock(),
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
        if session.connection().scalar(_SERIAL, {"id": job_id}) is None:
            return job_id


def _default_name(spec: JobSpec) -> str:
    if spec.algorithm is not None:
        name = spec.algorithm.partition("@")[0]
    elif isinstance(spec, TrainingSpec):
        line = spec.read_command()
        words = (line.script or "").split() or line.words
        name = PurePosixPath(next((word for word in words if word.endswith((".py", ".sh"))), words[0])).stem
    elif spec.kind == "export":
        name = spec.save_as or ""
    else:
        name = (getattr(spec, "dataset", None) or "").partition("@")[0].rpartition(":")[2]
    return name if 2 <= len(name) <= 50 and name.isprintable() else spec.kind
