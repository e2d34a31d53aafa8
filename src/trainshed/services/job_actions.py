"""What is worth offering to a caller for a job. Each service still makes its own, fuller checks."""

from trainshed.services.context import Caller
from trainshed.services.job_facts import JobFacts
from trainshed.services.permissions import may_change
from trainshed.spec.roles import Role
from trainshed.spec.status import ENDED, EndReason, JobAction, Status, UploadStatus


class OpenActions:
    """For one caller. The jobs of a list are mostly alike in all that matters here, so answers are kept."""

    def __init__(self, caller: Caller) -> None:
        self._caller = caller
        self._known: dict[tuple[object, ...], list[str]] = {}

    def on(self, job: JobFacts) -> list[str]:
        state = job.status, job.attempt_end_reason, job.upload_status, job.released_at is not None
        case = job.owner_id, job.owner_role, job.trusted, *state
        if case not in self._known:
            self._known[case] = self._work_out(*case)
        return self._known[case]

    def _work_out(
        self,
        owner_id: int,
        owner_role: str,
        trusted: bool,
        status: str,
        end_reason: str | None,
        upload_status: str | None,
        is_released: bool,
    ) -> list[str]:
        caller = self._caller
        is_theirs, is_admin = may_change(caller, owner_id), caller.role is Role.ADMIN
        has_ended, is_running = status in ENDED, status == Status.RUNNING
        has_finished = status == Status.SUCCEEDED or end_reason == EndReason.UPLOAD_FAILED
        is_unconfined = trusted and owner_role == Role.ADMIN
        may_take_up = is_theirs and has_ended and not is_released
        is_allowed = {
            JobAction.STOP: is_theirs and not has_ended,
            JobAction.PRIORITY: is_theirs and status == Status.QUEUED,
            JobAction.RESUME: may_take_up and not has_finished and is_admin >= is_unconfined,
            JobAction.RETRY_UPLOAD: may_take_up and upload_status == UploadStatus.FAILED,
            JobAction.RESUBMIT: caller.role.includes(Role.MEMBER),
            JobAction.RELEASE: may_take_up and upload_status != UploadStatus.UPLOADING,
            JobAction.RESTORE: is_theirs and is_released,
            JobAction.PURGE: is_theirs and is_released,
            JobAction.STACKS: is_theirs and is_running,
            JobAction.SHELL: is_running and (is_admin or (is_theirs and owner_id == caller.user_id and not trusted)),
            JobAction.DELETE_CHECKPOINT: is_theirs,
        }
        return [action.value for action, is_open in is_allowed.items() if is_open]
