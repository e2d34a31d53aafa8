"""The stacks of a running job."""

from trainshed.backends.protocol import AttemptKey
from trainshed.diagnosis.stacks import compare_stacks
from trainshed.jobfolder.stacks import ask_for_stacks
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.permissions import require_owner
from trainshed.services.views import moment, replica_names
from trainshed.spec.errors import Conflict
from trainshed.spec.stacks import Stacks
from trainshed.spec.status import Status


def take_stacks(ctx: Context, caller: Caller, job_id: str) -> Stacks:
    """It signals the job's processes, so it is for those who may stop the job."""
    with ctx.db.write() as session:
        job = find_job(session, caller, job_id)
        require_owner(caller, job.owner_id, "take the stacks of a job")
        if job.status not in (Status.RUNNING, Status.STOPPING) or job.attempts[-1].started_at is None:
            message = f"{job.id} is not running, so it has no stacks. `trainshed job explain {job.id}` says why."
            raise Conflict(message, code="not_running")
        key = AttemptKey(job.id, job.attempt, replica_names(job.attempts[-1]))
        audit(ctx, session, caller, "job.stacks", job.id, tenant_id=job.tenant_id)
    return capture_stacks(ctx, key)


def capture_stacks(ctx: Context, key: AttemptKey) -> Stacks:
    """Most often within a second, and at worst in half a minute."""
    folder = ctx.folder(key.job_id)
    replies = ask_for_stacks({name: folder.replica(key.number, name) for name in key.replicas})
    return compare_stacks(replies, key.number, moment(ctx.clock()))
