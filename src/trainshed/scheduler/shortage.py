"""Which resource a job is short of, and who holds it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from trainshed.scheduler.access import by_pool
from trainshed.scheduler.amounts import NOTHING, Amount, held_by, total
from trainshed.scheduler.barriers import can_host
from trainshed.scheduler.keeping import fitting_kinds
from trainshed.scheduler.ledger import Kind, Ledger
from trainshed.scheduler.model import Cluster, Gang, Holder, Node, Request
from trainshed.scheduler.placement import largest_first, place, slot_for
from trainshed.scheduler.room import Room
from trainshed.scheduler.verdicts import free_rooms, missing_for

_JOBS_NAMED = 10


@dataclass(frozen=True)
class Shortage:
    """On the nodes of one pool and kind, where the job is nearest to fitting."""

    missing: Amount
    free: Amount
    nodes: frozenset[str]


def fits_now(cluster: Cluster, gang: Gang, nodes: Sequence[Node]) -> bool:
    rooms = free_rooms(cluster, nodes)
    return any(place(gang, Ledger(members, rooms)) is not None for members in by_pool(nodes).values())


def least_shortage(cluster: Cluster, gang: Gang, nodes: Sequence[Node]) -> Shortage | None:
    """None if the nodes would not hold the gang even without their jobs."""
    rooms = free_rooms(cluster, nodes)
    shortages = []
    for members in by_pool(nodes).values():
        idle = Ledger(members)
        for kind in fitting_kinds(gang, idle):
            alike = Ledger((node for node in members if Kind.of(node) == kind), rooms)
            shortages.append(Shortage(_missing(gang, alike, idle), alike.total(), frozenset(alike.nodes)))
    return min(shortages, key=lambda shortage: shortage.missing, default=None)


def _missing(gang: Gang, free: Ledger, idle: Ledger) -> Amount:
    """Puts each replica where least is missing for it, and adds that up."""
    rooms, unplanned, missing = dict(free.rooms), dict(idle.rooms), NOTHING
    for position in largest_first(gang):
        demand = gang[position]
        lacks = {name: missing_for(demand, room) for name, room in rooms.items() if can_host(free.nodes[name], demand)}
        replicas = demand.replicas
        while replicas and lacks:
            name = min(lacks, key=lacks.__getitem__)
            cards = unplanned[name].cards_for(demand)
            if cards is None:
                del lacks[name]
                continue
            unplanned[name] = unplanned[name].without(slot_for(demand, 0, name, cards))
            missing = missing.plus(lacks[name])
            emptiest = sorted(rooms[name].cards, key=lambda card: -min(card[1:]))[: demand.gpus]
            left = rooms[name].without(slot_for(demand, 0, name, tuple(card.device for card in emptiest)))
            rooms[name] = Room(left.gpu_percent, max(left.millicpus, 0), max(left.memory_bytes, 0), left.cards)
            lacks[name] = missing_for(demand, rooms[name])
            replicas -= 1
    return missing


def may_see(viewer_tenant: str | None, request: Request) -> bool:
    return viewer_tenant is None or viewer_tenant == request.tenant


def who_holds(holders: Iterable[Holder], short: Amount, viewer_tenant: str | None) -> list[str]:
    """One line for each job that the viewer may see, the largest first, and one sum for all the others."""
    seen, unseen = [], []
    for holder in holders:
        held = Amount(*(part if lacking else 0 for part, lacking in zip(held_by(holder.placement), short, strict=True)))
        if not any(held):
            continue
        if may_see(viewer_tenant, holder.request):
            seen.append((held, holder))
        else:
            unseen.append(held)
    seen.sort(key=lambda entry: (entry[0], -entry[1].request.serial), reverse=True)
    lines = [
        f"Job {holder.request.job_id} of {holder.request.user} holds {held.describe()}"
        + (" and is stopping." if holder.stopping else ".")
        for held, holder in seen[:_JOBS_NAMED]
    ]
    if rest := seen[_JOBS_NAMED:]:
        lines.append(f"Smaller jobs hold {total(held for held, _ in rest).describe()}.")
    if unseen:
        lines.append(f"Jobs of other tenants hold {total(unseen).describe()}.")
    return lines
