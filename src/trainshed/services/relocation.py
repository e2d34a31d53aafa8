"""Keeps an attempt's placement true when a cluster puts its pods elsewhere than was planned."""

from collections.abc import Mapping
from dataclasses import asdict, replace

from trainshed.scheduler.model import Cluster, Placement
from trainshed.scheduler.verdicts import free_rooms
from trainshed.services.attempts import ActiveAttempt
from trainshed.services.cluster import load_busy_cluster
from trainshed.services.context import Context
from trainshed.services.jobs import job_by_id
from trainshed.services.lifecycle import record_event


def note_nodes(ctx: Context, attempt: ActiveAttempt, nodes: Mapping[str, str]) -> None:
    """`nodes` are by replica, for those that have one."""
    planned = attempt.holder.placement
    moved = {slot.replica: nodes[slot.replica] for slot in planned if nodes.get(slot.replica, slot.node) != slot.node}
    if not moved:
        return
    known = ctx.nodes()
    with ctx.db.write() as session:
        job = job_by_id(session, attempt.key.job_id)
        placement = _moved(load_busy_cluster(ctx, session, known), attempt, moved)
        job.attempts[-1].placement = [asdict(slot) for slot in placement]
        places = ", ".join(f"{replica} on {node}" for replica, node in list(moved.items())[:10])
        record_event(ctx, session, job, "progress", f"The cluster chose other nodes than were planned: {places}.")
    ctx.wake()


def _moved(cluster: Cluster, attempt: ActiveAttempt, moved: Mapping[str, str]) -> Placement:
    """Card numbers are only bookkeeping there, so a replica takes whichever are free on its real node."""
    rooms, slots = free_rooms(cluster, cluster.nodes), list(attempt.holder.placement)
    demands = {demand.role: replace(demand, millicpus=0, memory_bytes=None) for demand in attempt.holder.request.gang}
    for slot in slots:
        if slot.replica in moved and slot.node in rooms:
            rooms[slot.node] = rooms[slot.node].regaining(slot)
    for rank, slot in enumerate(slots):
        if (node := moved.get(slot.replica)) is not None:
            slots[rank] = replace(slot, node=node)
            if node in rooms:
                slots[rank] = replace(slots[rank], gpus=rooms[node].cards_for(demands[slot.role]) or slot.gpus)
                rooms[node] = rooms[node].without(slots[rank])
    return tuple(slots)
