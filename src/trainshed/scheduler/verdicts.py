"""What each node has to say to a job."""

from collections.abc import Collection, Iterable

from trainshed.scheduler.access import by_pool, may_use_pool, pools_for, takes_jobs
from trainshed.scheduler.amounts import Amount, card_percent
from trainshed.scheduler.barriers import barrier, can_host, has_scratch
from trainshed.scheduler.ledger import Kind, largest_node
from trainshed.scheduler.model import TRAINING, Cluster, Demand, Gang, Node, NodeVerdict, Request
from trainshed.scheduler.placement import score
from trainshed.scheduler.room import Room, idle_room, rooms_left
from trainshed.scheduler.shape import first_ranks
from trainshed.spec.units import describe_size


def node_verdicts(cluster: Cluster, request: Request) -> tuple[NodeVerdict, ...]:
    """For each node that the job's tenant may see: a score if it has room for one of the replicas, else the reason."""
    return verdicts_on(cluster, request, visible_nodes(cluster, request.tenant))


def visible_nodes(cluster: Cluster, tenant: str | None) -> list[Node]:
    return [node for node in cluster.nodes if tenant is None or may_use_pool(cluster, tenant, node.pool)]


def free_rooms(cluster: Cluster, nodes: Iterable[Node]) -> dict[str, Room]:
    slots = (slot for holder in cluster.holders for slot in holder.placement)
    return rooms_left({node.name: idle_room(node) for node in nodes}, slots)


def verdicts_on(cluster: Cluster, request: Request, nodes: list[Node]) -> tuple[NodeVerdict, ...]:
    pools, rooms = pools_for(cluster, request), free_rooms(cluster, nodes)
    gang = first_ranks(request.gang, sum(demand.replicas for demand in request.gang))
    largest = {pool: largest_node(members) for pool, members in by_pool(filter(takes_jobs, nodes)).items()}
    verdicts = []
    for node in nodes:
        room = rooms[node.name]
        reason = _closed(node, pools) or _unsuited(node, gang) or _short(node, room, gang)
        points = None if reason else round(score(node, room, largest[node.pool], gang, request.spread), 1)
        verdicts.append(NodeVerdict(node.name, points, reason))
    return tuple(verdicts)


def withheld_cards(node: Node) -> list[str]:
    """Such as "GPU 0 is in use outside the platform"."""
    reserved = node.reserved_gpus.intersection(node.gpus)
    busy = node.busy_gpus.intersection(node.gpus) - reserved
    states = (busy, "in use outside the platform"), (reserved, "reserved for other uses")
    return [f"{_cards_are(cards)} {state}" for cards, state in states if cards]


def _cards_are(cards: Collection[int]) -> str:
    devices = ", ".join(map(str, sorted(cards)))
    return f"GPU {devices} is" if len(cards) == 1 else f"GPUs {devices} are"


def _closed(node: Node, pools: Collection[str]) -> str | None:
    if not pools:
        return "closed to this job, like every node"
    if node.pool not in pools:
        return f"in the pool '{node.pool}', which this job does not use"
    if node.scenario != TRAINING:
        return f"marked for {node.scenario}, not for training"
    return (node.trouble or "cordoned") if node.cordoned else None


def _unsuited(node: Node, gang: Gang) -> str | None:
    kind = Kind.of(node)
    for demand in gang:
        if key := kind.mismatch(demand):
            return f"its {key} is {getattr(node, key) or 'none'}, not {getattr(demand, key)}"
    return None


def _short(node: Node, room: Room, gang: Gang) -> str | None:
    if any(can_host(node, demand) and room.cards_for(demand) is not None for demand in gang):
        return None
    demand = min(gang, key=lambda demand: (demand.gpus, demand.millicpus))
    if node.labels and (found := barrier(node, demand)):
        return f"it {found[1]}"
    if not has_scratch(node, demand):
        return f"short of {describe_size((demand.scratch_bytes or 0) - (node.scratch_bytes or 0))} of scratch space"
    missing = missing_for(demand, room)
    return "; ".join([f"short of {missing.describe()}", *(withheld_cards(node) if missing.gpu_percent else ())])


def missing_for(demand: Demand, room: Room) -> Amount:
    """What the room lacks for one replica."""
    compute, memory = demand.gpu_compute_percent, demand.gpu_memory_percent
    cards = sum(card.compute_percent >= compute and card.memory_percent >= memory for card in room.cards)
    need = Amount(demand.gpus * card_percent(demand), demand.millicpus, demand.memory_bytes or 0)
    return need.beyond(Amount(cards * card_percent(demand), room.millicpus, room.memory_bytes))
