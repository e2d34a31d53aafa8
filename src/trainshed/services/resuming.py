"""Queues a stopped or failed job again, with all that it has written."""

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from trainshed.db.jobs import JobRow
from trainshed.services.accounts import as_caller
from trainshed.services.audit import audit
from trainshed.services.checkpoint_needs import why_checkpoint_is_needed
from trainshed.services.cluster import request_columns, request_of
from trainshed.services.context import Caller, Context
from trainshed.services.job_limit import require_place
from trainshed.services.jobs import find_job, require_not_released
from trainshed.services.lifecycle import transition
from trainshed.services.permissions import require_owner
from trainshed.services.submission import plan_again
from trainshed.services.views import job_view
from trainshed.spec.changes import Resumption, apply_changes, show_value
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput
from trainshed.spec.parse import JobSpec, dump_spec, parse_input, parse_spec
from trainshed.spec.replies import Job
from trainshed.spec.roles import Role
from trainshed.spec.status import ENDED, EndReason, Status, UploadStatus
from trainshed.spec.units import describe_duration, format_duration
from trainshed.spec.variables import GRACE_VARIABLE


def resume_job(ctx: Context, caller: Caller, job_id: str, body: object) -> Job:
    """The job stays its owner's, and is checked as if the owner submitted it now. One that is under way stays."""
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        require_owner(caller, job.owner_id, "resume a job")
        changes = parse_input(Resumption, body).changes
        if not _needs_resuming(job, has_changes=bool(changes)):
            return job_view(ctx, caller, job)
        owner, checked = _acting_owner(caller, job), (job.attempt, job.spec)
        spec = _changed(job.spec, changes)
        _require_time_left(job, spec)
        require_place(ctx, session, owner)
    plan = plan_again(ctx, owner, dump_spec(spec))

    with ctx.db.write() as session:
        job = find_job(session, caller, job_id)
        if _needs_resuming(job, has_changes=bool(changes)):
            if (job.attempt, job.spec) != checked:
                raise Conflict(f"Job {job.id} was resumed by another request meanwhile, and has {job.status} again.")
            require_place(ctx, session, owner)
            if need := why_checkpoint_is_needed(session, job):
                raise Conflict(
                    f"Once resumed, job {job.id} deletes older checkpoints. {need}", code="checkpoint_in_use"
                )
            changed = ", ".join(f"{path}={show_value(value)}" for path, value in changes.items())
            message = f"Resumed by {caller.user}{f', with {changed}' if changed else ''}."
            if plan.request.gang != request_of(job).gang and "resources.memory" not in changes:
                message += " Its resources differ from before, since its flavor, queue or the nodes have changed."
            if job.upload_status == UploadStatus.UPLOADING:
                message += " It starts once its outputs have been uploaded."
            # The plan's spec would bring in the project's newer defaults, such as another Python.
            job.spec = dump_spec(spec) | {"queue": plan.request.queue}
            for column, value in request_columns(plan.request).items():
                setattr(job, column, value)
            job.stop_requested = job.kill_requested = False
            job.retries_spent, job.logs_removed_at = 0, None
            transition(ctx, session, job, Status.QUEUED, message)
            audit(ctx, session, caller, "job.resume", job.id, tenant_id=job.tenant_id, detail=changed)
        view = job_view(ctx, caller, job)
    ctx.wake()
    return view


def _changed(stored: Mapping[str, Any], changes: Mapping[str, Any]) -> JobSpec:
    """The variable that may have set the grace period follows it, since a resume cannot change `env`."""
    data = apply_changes(stored, changes)
    if "grace_period" in changes and data["env"].pop(GRACE_VARIABLE, None) is not None:
        data["env"][GRACE_VARIABLE] = str(math.ceil(parse_spec(data).grace_period.total_seconds()))
        del data["grace_period"]
    return parse_spec(data)


def _needs_resuming(job: JobRow, *, has_changes: bool) -> bool:
    """False for a job that is under way, so that a request may be sent twice. Raises if it cannot be resumed."""
    require_not_released(job)
    if job.status == Status.STOPPING:
        raise Conflict(f"Job {job.id} is still stopping. Resume it once it has ended.", code="still_stopping")
    if job.status == Status.SUCCEEDED:
        raise Conflict(f"Job {job.id} has succeeded. To run it anew: trainshed job resubmit {job.id}", code="succeeded")
    if job.status not in ENDED and has_changes:
        raise Conflict(f"Job {job.id} is {job.status}. Stop it, then resume it with the changes.", code="not_ended")
    if job.attempts and job.attempts[-1].end_reason == EndReason.UPLOAD_FAILED:
        message = f"Job {job.id} has finished, and only its upload failed. Run: trainshed job retry-upload {job.id}"
        raise Conflict(message, code="upload_failed")
    return job.status in ENDED


def _acting_owner(caller: Caller, job: JobRow) -> Caller:
    """With the rights that the job would run with, which are never those of whoever resumes it."""
    owner = as_caller(job.owner)
    if job.owner.disabled or not owner.role.includes(Role.MEMBER):
        message = f"The owner of job {job.id}, {owner.user}, may no longer run jobs. `job resubmit` makes it yours."
        raise Forbidden(message, code="owner_may_not_run")
    is_unconfined = job.trusted and owner.role is Role.ADMIN
    if is_unconfined and caller.role is not Role.ADMIN:
        message = f"Job {job.id} runs with an administrator's rights, so only an administrator may resume it."
        raise Forbidden(message, code="would_run_unconfined")
    role = Role.ADMIN if is_unconfined else Role.MEMBER
    return replace(owner, tenant_id=job.tenant_id, tenant=job.tenant.name, role=role, local=is_unconfined)


def _require_time_left(job: JobRow, spec: JobSpec) -> None:
    if spec.timeout is not None and job.run_seconds >= spec.timeout.total_seconds():
        message = (
            f"timeout: job {job.id} has run for {describe_duration(job.run_seconds)}, which uses up a timeout of "
            f"{format_duration(spec.timeout)}: it counts all attempts. Give a longer one with --timeout, or `none`."
        )
        raise InvalidInput(message, code="timeout_used_up", field="timeout")
