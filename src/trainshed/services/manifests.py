"""The Kubernetes objects that a job would be, for `job check`."""

from dataclasses import asdict, replace
from typing import Any

from trainshed.backends.protocol import AttemptKey
from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.db.people import TenantRow, UserRow
from trainshed.launch.compile import compile_launch
from trainshed.launch.model import LaunchContext, Mount
from trainshed.scheduler.refusal import preview
from trainshed.scheduler.verdicts import node_verdicts
from trainshed.services.channels import sources
from trainshed.services.cluster import request_columns
from trainshed.services.context import Caller, Context
from trainshed.services.launching import finish_inputs, stored_inputs
from trainshed.services.planning import Plan
from trainshed.services.sourcing import is_mounted, look_at
from trainshed.spec.errors import InvalidInput
from trainshed.spec.roles import Role

#: No job has this id, which holds vowels.
_EXAMPLE_ID = "example"


def preview_manifests(ctx: Context, caller: Caller, plan: Plan, project_id: int) -> list[dict[str, Any]]:
    if ctx.cluster is None:
        message = "manifests: this server runs jobs on its own machine, and makes no Kubernetes objects."
        raise InvalidInput(message, code="no_cluster", field="manifests")
    spec, placement, folder = plan.spec, preview(plan.idle_cluster, plan.request), ctx.folder(_EXAMPLE_ID)
    verdicts = node_verdicts(plan.idle_cluster, plan.request)
    with ctx.db.read() as session:
        # Neither row is ever added to the session.
        attempt = AttemptRow(placement=list(map(asdict, placement)), node_verdicts=list(map(asdict, verdicts)))
        job = JobRow(id=_EXAMPLE_ID, serial=0, trusted=caller.role is Role.ADMIN, **request_columns(plan.request))
        job.tenant_id, job.project_id, job.owner_id = caller.tenant_id, project_id, caller.user_id
        job.tenant, job.owner = session.get_one(TenantRow, caller.tenant_id), session.get_one(UserRow, caller.user_id)
        inputs = stored_inputs(ctx, session, job, attempt, spec)
        wanted = sources(ctx, session, (caller.tenant_id, caller.tenant), spec, folder, patient=False)
    inputs = finish_inputs(ctx, job, spec, inputs)
    found = (look_at(source, True, lambda _: True) for source in wanted if is_mounted(source, True))
    inputs = replace(inputs, mounts=(*inputs.mounts, *(each for each in found if isinstance(each, Mount))))
    addresses = ctx.cluster.addresses([], ports=len(placement))
    launch = compile_launch(spec, LaunchContext(_EXAMPLE_ID, 1, folder, placement, addresses, inputs, ctx.host))
    return ctx.cluster.manifests(AttemptKey(_EXAMPLE_ID, 1, tuple(slot.replica for slot in placement)), launch)
