"""A spec -> what the scheduler is asked for, under the project's policy. A job that could never run is refused."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from sqlalchemy.orm import Session

from trainshed.scheduler.access import pools_for
from trainshed.scheduler.amounts import gang_need
from trainshed.scheduler.demands import flavors_named, gang_for
from trainshed.scheduler.model import TRAINING, WHOLE_CARD_PERCENT, Cluster, Gang, Node, Request
from trainshed.scheduler.refusal import refusal
from trainshed.services.cluster import load_cluster
from trainshed.services.context import Caller, Context
from trainshed.services.entries import DEFAULT, entries, usable_entry
from trainshed.services.policies import policy_for
from trainshed.spec.catalog import EnvironmentSpec, FlavorSpec, PoolSpec, QueueSpec, StorageSpec
from trainshed.spec.errors import InvalidInput, Unavailable
from trainshed.spec.fields import Priority
from trainshed.spec.job import MountSpec
from trainshed.spec.parse import JobSpec
from trainshed.spec.policy import PolicySpec
from trainshed.spec.roles import Role
from trainshed.spec.training import TrainingSpec
from trainshed.spec.units import count, describe_size, format_duration


@dataclass(frozen=True)
class Plan:
    #: With the policy's defaults written into it.
    spec: JobSpec
    request: Request
    idle_cluster: Cluster


def plan_job(
    ctx: Context, session: Session, caller: Caller, project_id: int, spec: JobSpec, nodes: Sequence[Node]
) -> Plan:
    tenant, policy = caller.tenant, policy_for(session, caller.tenant_id, project_id)
    queue = usable_entry(session, QueueSpec, spec.queue or policy.queue or _own_queue(session, tenant), tenant, "queue")
    if spec.pool is not None:
        usable_entry(session, PoolSpec, spec.pool, tenant, "pool")
    spec = spec.model_copy(update={"queue": queue.name, **_defaults(session, tenant, policy, spec)})
    check_priority(policy, spec.priority)
    if caller.role is not Role.ADMIN and spec.grace_period > (longest := ctx.settings.max_grace_period):
        if "grace_period" in spec.model_fields_set:
            message = (
                f"grace_period: this server allows at most {format_duration(longest)}, since others wait meanwhile."
            )
            raise InvalidInput(message, code="over_policy", field="grace_period")
        spec = spec.model_copy(update={"grace_period": longest})

    if not nodes:
        problem = ctx.cluster and ctx.cluster.problem()
        raise Unavailable(problem or "The cluster has no node yet. Try again once it has.", code="no_nodes")
    cluster = load_cluster(ctx, session, nodes)
    flavors = {name: usable_entry(session, FlavorSpec, name, tenant, "flavor") for name in flavors_named(spec)}
    max_cpu, max_gpu = _least(queue.max_cpu, policy.max_cpu), _least(queue.max_gpu, policy.max_gpu)
    cpu_per_gpu = queue.max_cpu / queue.max_gpu if queue.max_cpu and queue.max_gpu else None
    request = Request(
        job_id="",
        serial=0,
        tenant=tenant,
        user=caller.user,
        queue=queue.name,
        priority=spec.priority.level,
        gang=(),
        min_available=spec.min_available if isinstance(spec, TrainingSpec) else None,
        lowest_min_available=spec.fewest_replicas if isinstance(spec, TrainingSpec) else spec.replicas,
        pool=spec.pool,
        spread=policy.placement == "spread",
    )
    pools = pools_for(cluster, request)
    gang = gang_for(
        spec,
        [node for node in cluster.nodes if node.pool in pools and node.scenario == TRAINING] or cluster.nodes,
        flavors,
        max_cpu=max_cpu,
        cpu_per_gpu=cpu_per_gpu,
        may_use_gpu=max_gpu != 0,
        common_tolerations=ctx.settings.kubernetes.tolerations if ctx.settings.kubernetes else (),
    )
    _check_limits(policy, gang)
    request = replace(request, gang=gang)
    if (refused := refusal(cluster, request)) is not None:
        raise InvalidInput(f"{refused.field}: {refused.message}", code=refused.cause, field=refused.field)
    return Plan(spec, request, cluster)


def check_priority(policy: PolicySpec, priority: Priority) -> None:
    if policy.max_priority is not None and priority.level > policy.max_priority.level:
        message = f"priority: this project's jobs may have at most {policy.max_priority} priority, not {priority}."
        raise InvalidInput(message, code="over_policy", field="priority")


def _own_queue(session: Session, tenant: str) -> str:
    """The oldest queue that was given to the tenant, else the oldest that is open to all."""
    usable = entries(session, QueueSpec, tenant)
    if tenant == DEFAULT and DEFAULT in usable:  # making a second queue must not move the first tenant's jobs
        return DEFAULT
    return min(usable, key=lambda name: not usable[name].tenants, default=DEFAULT)


def _defaults(session: Session, tenant: str, policy: PolicySpec, spec: JobSpec) -> dict[str, Any]:
    mounts = spec.mounts if "mounts" in spec.model_fields_set else policy.mounts or []
    changes: dict[str, Any] = {"mounts": [_checked_mount(session, tenant, mount) for mount in mounts]}
    if "priority" not in spec.model_fields_set and policy.max_priority is Priority.LOW:
        changes["priority"] = Priority.LOW
    if isinstance(spec, TrainingSpec) and spec.image is None and spec.requirements is None:
        environment = spec.environment or (None if spec.submitter_env else policy.environment)
        if environment is not None:
            changes["environment"] = usable_entry(session, EnvironmentSpec, environment, tenant, "environment").name
    return changes


def _checked_mount(session: Session, tenant: str, mount: MountSpec) -> MountSpec:
    storage = usable_entry(session, StorageSpec, mount.storage, tenant, "mounts")
    return mount.model_copy(update={"read_only": mount.read_only or not storage.is_writable})


def _check_limits(policy: PolicySpec, gang: Gang) -> None:
    replicas, need = sum(demand.replicas for demand in gang), gang_need(gang)
    cpus = need.millicpus / 1000
    gpus = need.gpu_percent / WHOLE_CARD_PERCENT
    memory_bytes = need.memory_bytes
    for field, needed, limit, noun in (
        ("replicas", replicas, policy.max_replicas, "replica"),
        ("resources.gpu", gpus, policy.max_gpu, "GPU"),
        ("resources.cpu", cpus, policy.max_cpu, "CPU"),
        ("resources.memory", memory_bytes, policy.max_memory, None),
    ):
        if limit is not None and needed > limit:
            most, asked = (count(n, noun) if noun else describe_size(int(n)) for n in (limit, needed))
            message = f"{field}: this project allows one job {most} and this job needs {asked}. Ask for less."
            raise InvalidInput(message, code="over_policy", field=field)


def _least(*limits: float | None) -> float | None:
    return min((limit for limit in limits if limit is not None), default=None)
