"""Why a job could never run, however long it waited, and what an idle cluster would give one that can."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from trainshed.scheduler.access import by_pool, may_submit_to, may_use_pool, may_use_queue, pools_for
from trainshed.scheduler.amounts import (
    CPU,
    GPU,
    MEMORY,
    RESOURCES,
    Amount,
    describe_part,
    quota_of,
    replica_need,
    total,
)
from trainshed.scheduler.barriers import barrier, has_scratch
from trainshed.scheduler.ledger import Kind, Ledger
from trainshed.scheduler.model import TRAINING, WHOLE_CARD_PERCENT, Cluster, Demand, Node, Placement, Refusal, Request
from trainshed.scheduler.placement import place, place_most
from trainshed.scheduler.room import idle_room, without_outside_use
from trainshed.scheduler.shape import Shape
from trainshed.spec.units import count, describe_size

_FIELDS = {GPU: "resources.gpu", CPU: "resources.cpu", MEMORY: "resources.memory"}


def refusal(cluster: Cluster, request: Request) -> Refusal | None:
    """Names only queues and pools that the tenant may use. Cordons and busy cards are temporary, and never refuse."""
    if found := _no_access(cluster, request):
        return found
    shape, nodes = Shape.of(request), _idle_nodes(cluster, request)
    if not nodes:
        pools = pools_for(cluster, request)
        where = f" in the pool '{pools[0]}'" if len(pools) == 1 and len(cluster.pools) > 1 else " that you may use"
        message = f"No node{where} is marked for training. Ask an administrator to mark one."
        if not any(node.pool in pools for node in cluster.nodes):
            message = f"There is no node{where}, for training or otherwise. Ask an administrator to move one there."
        return Refusal("no_training_node", "pool", message)
    if not _fits(shape, nodes):
        return _no_such_node(shape, nodes) or _too_large(shape, [n for n in nodes if Kind.of(n).suits(shape.core)])
    return _over_quota(cluster, request, shape)


def preview(cluster: Cluster, request: Request) -> Placement:
    """Raises ValueError for a request that `refusal` refuses."""
    shape, pools = Shape.of(request), by_pool(_idle_nodes(cluster, request))
    for pool in pools_for(cluster, request):
        quota = quota_of(cluster.queues[request.queue])
        placement = place_most(shape, Ledger(pools.get(pool, ())), quota, spread=request.spread)
        if placement is not None and shape.need.within(quota):
            return placement
    raise ValueError(f"Job {request.job_id} can never run, so it has no placement.")


def _idle_nodes(cluster: Cluster, request: Request) -> list[Node]:
    pools = pools_for(cluster, request)
    nodes = (node for node in cluster.nodes if node.pool in pools and node.scenario == TRAINING)
    return [without_outside_use(node) for node in nodes]


def _fits(shape: Shape, nodes: Iterable[Node]) -> bool:
    return any(place(shape.core, Ledger(members)) is not None for members in by_pool(nodes).values())


def _either(noun: str, names: Iterable[str]) -> str:
    quoted = [f"'{name}'" for name in sorted(names)]
    return f"the {noun} " + " or ".join(filter(None, [", ".join(quoted[:-1]), quoted[-1]]))


def _no_access(cluster: Cluster, request: Request) -> Refusal | None:
    """What does not exist and what is another tenant's are worded alike."""
    tenant = request.tenant
    if not may_use_queue(cluster, tenant, request.queue):
        queues = [name for name in cluster.queues if may_submit_to(cluster, tenant, name)]
        advice = f"Use {_either('queue', queues)}." if queues else "Ask an administrator for one."
        return Refusal("queue_unavailable", "queue", f"Tenant '{tenant}' has no queue '{request.queue}'. {advice}")
    if pools_for(cluster, request):
        return None
    bound = cluster.queues[request.queue].pool
    usable = pools_for(cluster, replace(request, pool=None))
    if not usable or request.pool is None:
        message = f"Queue '{request.queue}' runs in no pool that tenant '{tenant}' may use."
        return Refusal("pool_unavailable", "queue", f"{message} Use another queue, or ask an administrator.")
    if may_use_pool(cluster, tenant, request.pool):
        message = f"Queue '{request.queue}' runs only in the pool '{bound}' and this job names '{request.pool}'."
        return Refusal("pool_unavailable", "pool", f"{message} Leave `pool` out, or use another queue.")
    message = f"Tenant '{tenant}' has no pool '{request.pool}'. Use {_either('pool', usable)}."
    return Refusal("pool_unavailable", "pool", message)


def _over_quota(cluster: Cluster, request: Request, shape: Shape) -> Refusal | None:
    quota = quota_of(cluster.queues[request.queue])
    resource = next((resource for resource in RESOURCES if shape.need[resource] > quota[resource]), None)
    if resource is None:
        return None
    others = [
        name
        for name, queue in cluster.queues.items()
        if may_submit_to(cluster, request.tenant, name)
        and shape.need.within(quota_of(queue))
        and _fits(shape, _idle_nodes(cluster, replace(request, queue=name)))
    ]
    allowed, needed = quota[resource], shape.need[resource]
    least = " at the least" if shape.fewest < shape.replicas else ""
    message = (
        f"Queue '{request.queue}' allows {describe_part(resource, allowed)} "
        f"and this job needs {_number(resource, needed)}{least}. "
        + (f"Ask for at most {_number(resource, allowed)}" if allowed else "Ask for none")
        + (f", or use {_either('queue', others)}." if others else ".")
    )
    return Refusal("over_quota", _FIELDS[resource], message)


def _number(resource: int, value: int) -> str:
    if resource == MEMORY:
        return describe_size(value)
    return f"{value / (WHOLE_CARD_PERCENT if resource == GPU else 1000):,.10g}"


def _no_such_node(shape: Shape, nodes: Sequence[Node]) -> Refusal | None:
    for key in ("architecture", "vendor", "accelerator"):
        for demand in shape.core:
            matching = [node for node in nodes if Kind.of(node).mismatch(demand) != key]
            if not matching:
                present = sorted({f"'{value}'" for node in nodes if (value := getattr(node, key))})
                advice = f"Choose from {', '.join(present)}." if present else "They have no accelerators."
                message = f"None of the nodes that this job may use has the {key} '{getattr(demand, key)}'. {advice}"
                return Refusal("no_such_node", "flavor", message)
            nodes = matching
    for demand in shape.core:
        barriers = [barrier(node, demand) if node.labels else None for node in nodes]
        if all(barriers) and (first := barriers[0]):
            message = f"No node that this job may use takes it. The node '{nodes[0].name}' {first[1]}."
            return Refusal("no_such_node", first[0], f"{message} Change `{first[0]}`.")
    return None


def _size(node: Node) -> Amount:
    return Amount(*idle_room(node)[:3])


def _too_large(shape: Shape, nodes: Sequence[Node]) -> Refusal:
    for field, message in (
        _more_than_all(shape, nodes),
        *(_more_than_any(demand, nodes) for demand in shape.core),
    ):
        if message:
            return Refusal("too_large", field, message)
    message = "This job's replicas do not fit on the server's nodes. Ask for smaller replicas."
    if len({(node.pool, Kind.of(node)) for node in nodes}) > 1:
        message = (
            "This job's replicas do not fit on the nodes of any one pool and accelerator type. "
            "Ask for fewer or smaller replicas."
        )
    return Refusal("too_large", "resources", message)


def _more_than_all(shape: Shape, nodes: Sequence[Node]) -> tuple[str, str]:
    """The field to change and a message, which is empty if the nodes have enough between them."""
    need, present, replicas = shape.need, total(map(_size, nodes)), shape.fewest
    resource = next((resource for resource in RESOURCES if need[resource] > present[resource]), None)
    if resource is None:
        return "", ""
    has = _number(resource, present[resource]) if present[resource] else "none"
    if resource == GPU:
        advice = f"Ask for at most {has} in all." if present[GPU] else "Run it without GPUs, or on another server."
        if reserved := sum(len(node.reserved_gpus.intersection(node.gpus)) for node in nodes):
            advice += f" An administrator has reserved {count(reserved, 'more GPU')} for other uses."
    elif resource == CPU:
        each = present.millicpus // replicas // 10 / 100
        advice = f"Ask for at most {each:g} for each replica (`cpu` may be a fraction)."
    else:
        advice = "Ask for less."
    needs = describe_part(resource, need[resource]) + (f" over its {replicas} replicas" if replicas > 1 else "")
    return _FIELDS[resource], f"This job needs {needs} and the server has {has}. {advice}"


def _more_than_any(demand: Demand, nodes: Sequence[Node]) -> tuple[str, str]:
    need = replica_need(demand)._replace(gpu_percent=demand.gpus * WHOLE_CARD_PERCENT)
    sizes = [_size(node) for node in nodes]
    for resource in RESOURCES:
        most = max(size[resource] for size in sizes)
        if need[resource] > most:
            return _FIELDS[resource], _larger_than_a_node(
                describe_part(resource, need[resource]), _number(resource, most)
            )
    if demand.scratch_bytes and not any(has_scratch(node, demand) for node in nodes):
        most = max(node.scratch_bytes or 0 for node in nodes)
        needs = f"{describe_size(demand.scratch_bytes)} of scratch space"
        return "flavor", _larger_than_a_node(needs, describe_size(most))
    return "", ""


def _larger_than_a_node(needs: str, most: str) -> str:
    return f"A replica of this job needs {needs} and the largest node has {most}. Ask for at most {most} for each."
