"""Nodes: showing them, and an administrator's changes."""

from dataclasses import asdict, replace

from trainshed.backends.kubernetes.names import POOL, SCENARIO
from trainshed.db.resources import EntryRow
from trainshed.scheduler.model import Cluster, Node
from trainshed.services import amounts
from trainshed.services.audit import audit
from trainshed.services.cluster import NODE, NodeSettings, load_busy_cluster, node_settings
from trainshed.services.context import Caller, Context
from trainshed.services.entries import entries, entry_row, usable_entry
from trainshed.services.permissions import require, visible_tenant
from trainshed.spec.catalog import PoolSpec
from trainshed.spec.errors import InvalidInput, NotFound
from trainshed.spec.node import Card, NodeChange, NodeStatus
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role


def list_nodes(ctx: Context, caller: Caller) -> Page[NodeStatus]:
    """Those in the pools that the caller's tenant may use."""
    nodes = ctx.nodes()
    with ctx.db.read() as session:
        cluster, chosen = load_busy_cluster(ctx, session, nodes), node_settings(session)
        pools = entries(session, PoolSpec, visible_tenant(caller))
    visible = [node for node in cluster.nodes if node.pool in pools or caller.role is Role.ADMIN]
    return Page[NodeStatus](items=[_view(cluster, node, chosen.get(node.name, NodeSettings())) for node in visible])


def get_node(ctx: Context, caller: Caller, name: str) -> NodeStatus:
    for node in list_nodes(ctx, caller).items:
        if node.name == name:
            return node
    raise NotFound(f"There is no node {name[:100]!r}. `trainshed node list` shows them.", code="unknown_node")


def update_node(ctx: Context, caller: Caller, name: str, data: object) -> NodeStatus:
    """Running jobs stay where they are, unless the node is drained."""
    cards = [card.index for card in get_node(ctx, caller, name).gpus]
    require(caller, Role.ADMIN, "change nodes")
    change = parse_input(NodeChange, data)
    if ctx.cluster is not None:
        _refuse_what_labels_say(name, change)
    for index in {*(change.reserve_gpus or ()), *(change.reclaim_gpus or ())}.difference(cards):
        present = f"Its GPUs are 0 to {max(cards)}" if cards else "It has none"
        raise InvalidInput(f"The node {name} has no GPU {index}. {present}.", code="unknown_gpu")
    with ctx.db.write() as session:
        if change.pool is not None:
            usable_entry(session, PoolSpec, change.pool, None, "pool")
        row = entry_row(session, NODE, name) or EntryRow(kind=NODE, name=name, settings={})
        row.settings = asdict(_apply(NodeSettings(**row.settings), change))
        session.add(row)
        detail = change.model_dump_json(exclude_none=True)
        audit(ctx, session, caller, "node.update", name, tenant_id=None, detail=detail)
    ctx.wake()
    return get_node(ctx, caller, name)


def _refuse_what_labels_say(name: str, change: NodeChange) -> None:
    for field, label, value in (("pool", POOL, change.pool), ("scenario", SCENARIO, change.scenario)):
        if value is not None:
            message = f"{field}: on a cluster it is a label. Run: kubectl label node {name} {label}={value} --overwrite"
            raise InvalidInput(message, code="not_on_cluster", field=field)
    if change.reserve_gpus:
        message = "reserve_gpus: on a cluster the node chooses a pod's cards. Limit a queue, or taint the node."
        raise InvalidInput(message, code="not_on_cluster", field="reserve_gpus")


def _apply(chosen: NodeSettings, change: NodeChange) -> NodeSettings:
    reserved = {*chosen.reserved_gpus, *(change.reserve_gpus or ())}.difference(change.reclaim_gpus or ())
    chosen = replace(chosen, reserved_gpus=sorted(reserved), draining=chosen.draining and change.cordoned is not False)
    return replace(chosen, **change.model_dump(exclude_none=True, exclude={"reserve_gpus", "reclaim_gpus"}))


def _availability(node: Node) -> str:
    return "ready" if not node.cordoned else "cordoned" if node.trouble in (None, "cordoned") else "unavailable"


def _view(cluster: Cluster, node: Node, chosen: NodeSettings) -> NodeStatus:
    in_use = {card for slot in amounts.slots_on(cluster, node) for card in slot.gpus}
    states = {"reserved": node.reserved_gpus, "used_outside": node.busy_gpus, "in_use": in_use, "free": node.gpus}
    return NodeStatus(
        name=node.name,
        pool=node.pool,
        scenario=node.scenario,
        state="draining" if chosen.draining else _availability(node),
        architecture=node.architecture,
        vendor=node.vendor or None,
        accelerator=node.accelerator or None,
        total=amounts.capacity(node),
        free=amounts.free(cluster, node),
        gpus=[Card(index=i, state=next(state for state, cards in states.items() if i in cards)) for i in node.gpus],
    )
