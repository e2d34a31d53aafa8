"""Where the upload of a job's outputs stands, and trying a failed one again."""

from dataclasses import dataclass

from sqlalchemy import select

from trainshed.db.jobs import JobRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job, job_by_id, require_not_released
from trainshed.services.lifecycle import record_event, transition
from trainshed.services.model_evaluations import note_evaluation
from trainshed.services.permissions import require_owner
from trainshed.services.submission import queue_evaluation
from trainshed.services.views import job_view
from trainshed.spec.errors import Conflict
from trainshed.spec.replies import Job
from trainshed.spec.status import ACTIVE, ENDED, EndReason, Status, UploadStatus

_UPLOADING = select(JobRow.id, JobRow.status).where(JobRow.upload_status == UploadStatus.UPLOADING)


@dataclass(frozen=True)
class UploadResult:
    status: UploadStatus
    error: str | None = None

    def remark(self, job_id: str, *, has_ended: bool = True) -> str:
        """For after a sentence about the job's end."""
        if self.status is UploadStatus.UPLOADING:
            return " Its outputs are still being uploaded."
        retry = f"Try again with: trainshed job retry-upload {job_id}" if has_ended else "The next attempt sends them."
        return f" Its upload failed. {self.error} The files are kept. {retry}" if self.error else ""


def retry_upload(ctx: Context, caller: Caller, job_id: str) -> Job:
    """Returns at once. The job's `upload_status` is `uploading` until the result is known."""
    with ctx.db.write() as session:
        job = find_job(session, caller, job_id)
        require_owner(caller, job.owner_id, "upload the outputs of a job")
        require_not_released(job)
        if job.status not in ENDED:
            raise Conflict(f"Job {job.id} is {job.status}, and uploads its outputs by itself.", code="not_ended")
        if job.upload_status is None:
            advice = f"`trainshed job download {job.id}` fetches what it wrote"
            raise Conflict(f"Job {job.id} has had nothing to upload. {advice}.", code="nothing_to_upload")
        if job.upload_status == UploadStatus.FAILED:
            job.upload_status = UploadStatus.UPLOADING
            record_event(ctx, session, job, "upload", f"Uploading again, as {caller.user} asked.")
            audit(ctx, session, caller, "job.retry_upload", job.id, tenant_id=job.tenant_id)
        view = job_view(ctx, caller, job)
    ctx.wake()
    return view


def late_uploads(ctx: Context) -> list[str]:
    """The jobs that have ended, and perhaps been resumed, and are to be uploaded all the same."""
    with ctx.db.read() as session:
        return [job_id for job_id, status in session.connection().execute(_UPLOADING) if status not in ACTIVE]


def conclude_late_upload(ctx: Context, job_id: str, result: UploadResult) -> None:
    with ctx.db.write() as session:
        job = job_by_id(session, job_id)
        job.upload_status, job.upload_error = result.status, result.error
        attempt = job.attempts[-1]
        remark = result.remark(job.id, has_ended=job.status in ENDED) or " Its outputs have been uploaded."
        message = f"{attempt.end_message}{remark}"
        if result.status is UploadStatus.DONE and attempt.end_reason == EndReason.UPLOAD_FAILED:
            attempt.end_reason = EndReason.COMPLETED
            queue_evaluation(ctx, session, job)
            note_evaluation(ctx, session, job)
            transition(ctx, session, job, Status.SUCCEEDED, message)
        else:
            record_event(ctx, session, job, "upload", message)
