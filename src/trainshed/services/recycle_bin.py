"""Releasing ended jobs into the recycle bin, and bringing them back. `purging` empties it."""

from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.lifecycle import record_event
from trainshed.services.permissions import require_owner
from trainshed.services.views import job_view
from trainshed.spec.errors import Conflict
from trainshed.spec.replies import Job
from trainshed.spec.status import ENDED, UploadStatus


def release_job(ctx: Context, caller: Caller, job_id: str) -> Job:
    """One that is in the bin already stays, with the time that it has left."""
    with ctx.db.write() as session:
        job = find_job(session, caller, job_id)
        require_owner(caller, job.owner_id, "release a job")
        if job.status not in ENDED:
            message = f"Job {job.id} is {job.status}. Stop it first: trainshed job stop --wait {job.id}"
            raise Conflict(message, code="not_ended")
        if job.upload_status == UploadStatus.UPLOADING:
            raise Conflict(f"Job {job.id} is still uploading its outputs. Release it after that.", code="uploading")
        if job.released_at is None:
            job.released_at, ending = ctx.clock(), job.message
            record_event(ctx, session, job, "released", f"Moved to the recycle bin by {caller.user}.")
            job.message = ending
            audit(ctx, session, caller, "job.release", job.id, tenant_id=job.tenant_id, detail=job.name)
        return job_view(ctx, caller, job)


def restore_job(ctx: Context, caller: Caller, job_id: str) -> Job:
    """The job is then as it was before its release."""
    with ctx.db.write() as session:
        job = find_job(session, caller, job_id)
        require_owner(caller, job.owner_id, "restore a job")
        if job.released_at is not None:
            job.released_at, ending = None, job.message
            record_event(ctx, session, job, "restored", f"Restored from the recycle bin by {caller.user}.")
            job.message = ending
            audit(ctx, session, caller, "job.restore", job.id, tenant_id=job.tenant_id, detail=job.name)
        return job_view(ctx, caller, job)
