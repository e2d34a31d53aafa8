"""Which waiting jobs start now, and where."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from trainshed.scheduler.model import Demand, Gang, Node, Placement, Slot
from trainshed.spec.units import count, describe_size


def schedule(nodes: Sequence[Node], held: Iterable[Slot], waiting: Iterable[tuple[str, Gang]]) -> dict[str, Placement]:
    """Places whole gangs, taking the waiting jobs in the order given.

    A job that does not fit yet keeps what it could use of the free resources from those behind it, so small jobs
    fill the gaps and cannot starve it. A job that could never fit keeps nothing.
    """
    free = {node.name: node for node in nodes}
    for slot in held:
        if slot.node in free:
            free[slot.node] = _without(free[slot.node], slot)
    placements = {}
    for job_id, gang in waiting:
        if not any(node.millicpus > 0 for node in free.values()):
            break
        placement = place(gang, list(free.values()))
        if placement is not None:
            placements[job_id] = placement
            for slot in placement:
                free[slot.node] = _without(free[slot.node], slot)
        else:
            for slot in place(gang, nodes) or ():
                node = free[slot.node]
                free[slot.node] = _without(node, replace(slot, gpus=node.gpus[: len(slot.gpus)]))
    return placements


def place(gang: Gang, free: Sequence[Node]) -> Placement | None:
    """Each replica on the first node with room, or None unless all of them fit."""
    left = {node.name: node for node in free}
    slots = []
    for demand in gang:
        for index in range(demand.replicas):
            node = next((node for node in left.values() if _fits(demand, node)), None)
            if node is None:
                return None
            slot = Slot(demand.role, index, node.name, demand.millicpus, demand.memory_bytes, node.gpus[: demand.gpus])
            left[node.name] = _without(node, slot)
            slots.append(slot)
    return tuple(slots)


def why_never(gang: Gang, nodes: Sequence[Node]) -> tuple[str, str]:
    """The field to change and a message, for a gang that does not fit even on idle nodes."""
    replicas = sum(demand.replicas for demand in gang)
    subject = f"This job needs {{}}{f' over its {replicas} replicas' if replicas > 1 else ''} and the server has {{}}."

    needed, present = sum(demand.replicas * demand.gpus for demand in gang), sum(len(node.gpus) for node in nodes)
    if needed > present:
        advice = f"Ask for at most {present} in all." if present else "Run it without GPUs, or on another server."
        return "resources.gpu", f"{subject.format(count(needed, 'GPU'), present or 'none')} {advice}"

    needed, present = sum(demand.replicas * demand.millicpus for demand in gang), sum(n.millicpus for n in nodes)
    if needed > present:
        advice = f"Ask for at most {present // replicas // 10 / 100:g} for each replica (`cpu` may be a fraction)."
        return "resources.cpu", f"{subject.format(count(needed / 1000, 'CPU'), f'{present / 1000:g}')} {advice}"

    needed = sum(demand.replicas * (demand.memory_bytes or 0) for demand in gang)
    present = sum(node.memory_bytes for node in nodes)
    if needed > present:
        sizes = f"{describe_size(needed)} of memory", describe_size(present)
        return "resources.memory", f"{subject.format(*sizes)} Ask for less."
    return "resources", "This job's replicas do not fit on the server's nodes. Ask for smaller replicas."


def _fits(demand: Demand, node: Node) -> bool:
    return (
        demand.millicpus <= node.millicpus
        and (demand.memory_bytes or 0) <= node.memory_bytes
        and demand.gpus <= len(node.gpus)
    )


def _without(node: Node, slot: Slot) -> Node:
    return Node(
        node.name,
        max(node.millicpus - slot.millicpus, 0),
        max(node.memory_bytes - (slot.memory_bytes or 0), 0),
        tuple(gpu for gpu in node.gpus if gpu not in slot.gpus),
    )
