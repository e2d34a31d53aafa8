"""Changing a waiting job's priority."""

from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.jobs import find_job
from trainshed.services.lifecycle import record_event
from trainshed.services.permissions import require_owner
from trainshed.services.planning import check_priority
from trainshed.services.policies import policy_for
from trainshed.services.views import job_view
from trainshed.spec.changes import PriorityChange
from trainshed.spec.errors import Conflict
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Job
from trainshed.spec.status import Status


def set_priority(ctx: Context, caller: Caller, job_id: str, data: object) -> Job:
    with ctx.db.write() as session:
        job = find_job(session, caller, job_id)
        require_owner(caller, job.owner_id, "change a job")
        priority = parse_input(PriorityChange, data).priority
        if priority.level != job.priority:
            if job.status != Status.QUEUED:
                message = f"Job {job.id} is {job.status}. A priority can be changed only while a job waits."
                raise Conflict(message, code="not_waiting")
            check_priority(policy_for(session, job.tenant_id, job.project_id), priority)
            job.priority, job.spec = priority.level, job.spec | {"priority": priority.value}
            record_event(ctx, session, job, "priority", f"Given {priority} priority by {caller.user}.")
            audit(ctx, session, caller, "job.priority", job.id, tenant_id=job.tenant_id, detail=priority)
        view = job_view(ctx, caller, job)
    ctx.wake()
    return view
