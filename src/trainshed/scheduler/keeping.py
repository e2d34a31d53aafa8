"""What a job that does not fit yet keeps from those behind it.

It keeps what is free of its needs on the nodes where it is nearest to fitting. Nobody behind it takes that, so those
nodes only get nearer from pass to pass, and no state is needed to make it start in the end.

CPUs and memory are kept in step with the cards that are there. A job that still waits for all its cards keeps none,
and so holds up no job that needs no card.
"""

import heapq
from dataclasses import dataclass, field

from trainshed.scheduler.amounts import NOTHING, Amount, gang_need
from trainshed.scheduler.barriers import can_host
from trainshed.scheduler.ledger import Kind, Ledger
from trainshed.scheduler.model import Demand, Gang
from trainshed.scheduler.placement import largest_first, place, slot_for
from trainshed.scheduler.room import Card, Room, room_of


@dataclass
class Keep:
    #: What is left for others, on each node where something is kept.
    rooms: dict[str, Room] = field(default_factory=dict)
    amount: Amount = NOTHING


def keep_nodes(gang: Gang, ledger: Ledger, idle: Ledger, kinds: list[Kind]) -> Keep:
    """`kinds` are those on which the gang fits when they are idle."""
    need = gang_need(gang)
    keeps = (_keep_on(kind, gang, ledger, idle) for kind in kinds)
    return max(keeps, key=lambda keep: _nearness(keep.amount, need))


def fitting_kinds(gang: Gang, idle: Ledger) -> list[Kind]:
    return [kind for kind in idle.kinds_for(gang) if place(gang, idle, only=kind) is not None]


def keep_quota(need: Amount, left: Amount) -> Amount:
    gpu_percent = min(need.gpu_percent, max(left.gpu_percent, 0))
    return _in_step(need, gpu_percent, gpu_percent / need.gpu_percent if need.gpu_percent else 1, left)


def _keep_on(kind: Kind, gang: Gang, ledger: Ledger, idle: Ledger) -> Keep:
    keep = Keep()
    # No node keeps room for more replicas than it could hold.
    unplanned: dict[str, Room] = {}
    gang_gpu_percent = gang_need(gang).gpu_percent
    for position in largest_first(gang):
        demand = gang[position]
        pace = keep.amount.gpu_percent / gang_gpu_percent if gang_gpu_percent else 1
        names = ledger.emptiest_first(kind, Amount(gpu_percent=1) if demand.gpus else Amount(millicpus=1))
        heap = sorted(
            _distance(demand, name, keep.rooms.get(name, ledger.rooms[name]))
            for name in names
            if can_host(ledger.nodes[name], demand)
        )
        replicas = demand.replicas
        while heap and replicas:
            name = heapq.heappop(heap)[-1]
            whole = unplanned.get(name, idle.rooms[name])
            cards = whole.cards_for(demand)
            if cards is None:
                continue
            unplanned[name] = whole.without(slot_for(demand, 0, name, cards))
            room, amount = _take_part(demand, keep.rooms.get(name, ledger.rooms[name]), pace)
            if any(amount):
                keep.rooms[name], keep.amount = room, keep.amount.plus(amount)
            heapq.heappush(heap, _distance(demand, name, room))
            replicas -= 1
    return keep


def _distance(demand: Demand, name: str, room: Room) -> tuple[float, float, str]:
    cards = 0.0
    if demand.gpus:
        fractions = [_fraction(demand, card) for card in room.cards if card.compute_percent > 0]
        cards = sum(sorted(fractions, reverse=True)[: demand.gpus])
    cpus = min(room.millicpus / demand.millicpus, 1) if demand.millicpus else 1
    memory = min(room.memory_bytes / demand.memory_bytes, 1) if demand.memory_bytes else 1
    return -cards, -cpus - memory, name


def _nearness(kept: Amount, need: Amount) -> tuple[int, float]:
    return kept.gpu_percent, sum(part / whole for part, whole in zip(kept[1:], need[1:], strict=True) if whole)


def _fraction(demand: Demand, card: Card) -> float:
    """How much of what the demand needs of a card is there."""
    compute, memory = card.compute_percent / demand.gpu_compute_percent, card.memory_percent / demand.gpu_memory_percent
    return max(min(compute, memory, 1), 0)


def _take_part(demand: Demand, room: Room, pace: float) -> tuple[Room, Amount]:
    """Takes what is there of one replica's needs. `pace` is the part of its CPUs that a replica without cards takes."""
    cards = list(room.cards)
    chosen = sorted(range(len(cards)), key=lambda position: -_fraction(demand, cards[position]))[: demand.gpus]
    if demand.gpus:
        pace = sum(_fraction(demand, cards[position]) for position in chosen) / demand.gpus
    for position in chosen:
        device, compute, memory = cards[position]
        compute -= min(max(compute, 0), demand.gpu_compute_percent)
        memory -= min(max(memory, 0), demand.gpu_memory_percent)
        cards[position] = Card(device, compute, memory)
    need = Amount(0, demand.millicpus, demand.memory_bytes or 0)
    taken = _in_step(need, 0, pace, Amount(*room[:3]))
    left = room_of(room.millicpus - taken.millicpus, room.memory_bytes - taken.memory_bytes, cards)
    return left, taken._replace(gpu_percent=room.gpu_percent - left.gpu_percent)


def _in_step(need: Amount, gpu_percent: int, pace: float, there: Amount) -> Amount:
    millicpus = min(round(need.millicpus * pace), max(there.millicpus, 0))
    return Amount(gpu_percent, millicpus, min(round(need.memory_bytes * pace), max(there.memory_bytes, 0)))
