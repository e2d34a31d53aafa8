"""What is worth offering to a caller for a job. Each service still makes its own, fuller checks."""

from trainshed.db.jobs import JobRow
from trainshed.services.context import Caller
from trainshed.services.permissions import may_change
from trainshed.spec.roles import Role
from trainshed.spec.status import ENDED, EndReason, JobAction, Status, UploadStatus


def open_actions(caller: Caller, job: JobRow) -> list[str]:
    is_theirs, is_admin = may_change(caller, job.owner_id), caller.role is Role.ADMIN
    is_released, has_ended, is_running = job.released_at is not None, job.status in ENDED, job.status == Status.RUNNING
    has_finished = job.status == Status.SUCCEEDED or any(a.end_reason == EndReason.UPLOAD_FAILED for a in job.attempts)
    is_unconfined = job.trusted and job.owner.role == Role.ADMIN
    is_allowed = {
        JobAction.STOP: is_theirs and not has_ended,
        JobAction.PRIORITY: is_theirs and job.status == Status.QUEUED,
        JobAction.RESUME: is_theirs and has_ended and not (has_finished or is_released) and is_admin >= is_unconfined,
        JobAction.RETRY_UPLOAD: is_theirs
        and has_ended
        and not is_released
        and job.upload_status == UploadStatus.FAILED,
        JobAction.RESUBMIT: caller.role.includes(Role.MEMBER),
        JobAction.RELEASE: is_theirs and has_ended and not is_released and job.upload_status != UploadStatus.UPLOADING,
        JobAction.RESTORE: is_theirs and is_released,
        JobAction.PURGE: is_theirs and is_released,
        JobAction.STACKS: is_theirs and is_running,
        JobAction.SHELL: is_running
        and (is_admin or (is_theirs and job.owner_id == caller.user_id and not job.trusted)),
        JobAction.DELETE_CHECKPOINT: is_theirs,
    }
    return [action for action, is_open in is_allowed.items() if is_open]
