"""Where a gang's replicas would go. Nothing here changes a ledger."""

import heapq
from collections.abc import Collection, Iterator, Mapping
from itertools import chain, islice

from trainshed.scheduler.amounts import Amount, gang_need, replica_need
from trainshed.scheduler.barriers import can_host
from trainshed.scheduler.ledger import Kind, Ledger
from trainshed.scheduler.model import WHOLE_CARD_PERCENT, Demand, Gang, Node, Placement, Slot
from trainshed.scheduler.room import Room
from trainshed.scheduler.shape import Shape, first_ranks


def place(
    gang: Gang,
    ledger: Ledger,
    *,
    spread: bool = False,
    supposing: Mapping[str, Room] | None = None,
    avoid: Collection[str] = (),
    only: Kind | None = None,
) -> Placement | None:
    """Every replica, on nodes of one kind, or None. `supposing` stands in for the ledger's rooms on some nodes."""
    supposing = supposing or {}
    options = []
    for kind in [only] if only else ledger.kinds_for(gang):
        rooms = {name: room for name, room in supposing.items() if ledger.kind_of[name] == kind}
        placement = _Draft(ledger, kind, dict(rooms), avoid).fill(gang, spread)
        if placement is None and spread and len(gang) > 1:
            # One role, spread out, can leave gaps that are all too small for the next.
            placement = _Draft(ledger, kind, rooms, avoid).fill(gang, spread=False)
        if placement is not None:
            options.append(placement)
    if len(options) < 2:
        return options[0] if options else None

    def first_score(placement: Placement) -> float:
        name = placement[0].node
        return score(ledger.nodes[name], supposing.get(name, ledger.rooms[name]), ledger.largest, gang, spread)

    return max(options, key=first_score)


def place_most(
    shape: Shape, ledger: Ledger, limit: Amount, *, spread: bool = False, avoid: Collection[str] = ()
) -> Placement | None:
    """As many replicas as fit, or None if that is fewer than the shape's least. `limit` bounds growth past those."""
    best = place(shape.core, ledger, spread=spread, avoid=avoid)
    fitting, most = shape.fewest, shape.replicas
    trying = most
    while best is not None and fitting < most:
        gang = first_ranks(shape.gang, trying)
        placement = place(gang, ledger, spread=spread, avoid=avoid) if gang_need(gang).within(limit) else None
        if placement is None:
            most = trying - 1
        else:
            best, fitting = placement, trying
        trying = (fitting + most + 1) // 2
    return best


def score(node: Node, room: Room, largest: tuple[int, int], gang: Gang, spread: bool) -> float:
    """From 0 to 100. It follows the ledger's order: free cards count first, and all the free CPUs as one more card."""
    cards, millicpus = largest
    emptiness = (room.gpu_percent / WHOLE_CARD_PERCENT + max(room.millicpus, 0) / max(millicpus, 1)) / (cards + 1)
    liking = emptiness if spread else 1 - emptiness
    if cards and not any(demand.gpus for demand in gang):
        # A job without GPUs would use up the CPUs that a node's cards need beside them.
        return 50 * liking + (0 if node.gpus else 50)
    return 100 * liking


def largest_first(gang: Gang) -> list[int]:
    """Positions in the gang. Large replicas are the hardest to fit, so they choose first."""
    return sorted(range(len(gang)), key=lambda position: replica_need(gang[position]), reverse=True)


def slot_for(demand: Demand, index: int, node: str, cards: tuple[int, ...]) -> Slot:
    share = demand.gpu_compute_percent, demand.gpu_memory_percent
    return Slot(demand.role, index, node, demand.millicpus, demand.memory_bytes, cards, *share)


class _Draft:
    """One try at a gang on one kind of node. It notes the rooms that it changes beside the ledger."""

    def __init__(self, ledger: Ledger, kind: Kind, rooms: dict[str, Room], avoid: Collection[str]) -> None:
        self._ledger = ledger
        self._kind = kind
        self._rooms = rooms
        self._avoid = avoid

    def fill(self, gang: Gang, spread: bool) -> Placement | None:
        by_role: list[list[Slot]] = [[] for _ in gang]
        for position in largest_first(gang):
            demand = gang[position]
            by_role[position] = self._spread(demand) if spread else self._pack(demand)
            if len(by_role[position]) < demand.replicas:
                return None
        return tuple(chain.from_iterable(by_role))

    def _pack(self, demand: Demand) -> list[Slot]:
        slots: list[Slot] = []
        for name in chain(self._changed(demand), self._unchanged(demand, spread=False)):
            while slot := self._take(demand, len(slots), name):
                slots.append(slot)
                if len(slots) == demand.replicas:
                    return slots
        return slots

    def _spread(self, demand: Demand) -> list[Slot]:
        def emptiest(name: str) -> tuple[int, int, str]:
            room = self._room(name)
            return -room.gpu_percent, -room.millicpus, name

        fitting = (
            name for name in self._unchanged(demand, spread=True) if self._room(name).cards_for(demand) is not None
        )
        heap = sorted(map(emptiest, chain(self._changed(demand), islice(fitting, demand.replicas))))
        slots: list[Slot] = []
        while heap and len(slots) < demand.replicas:
            name = heapq.heappop(heap)[2]
            if slot := self._take(demand, len(slots), name):
                slots.append(slot)
                heapq.heappush(heap, emptiest(name))
        return slots

    def _changed(self, demand: Demand) -> list[str]:
        return [name for name in self._rooms if can_host(self._ledger.nodes[name], demand)]

    def _unchanged(self, demand: Demand, spread: bool) -> Iterator[str]:
        gpu_percent = demand.gpus * min(demand.gpu_compute_percent, demand.gpu_memory_percent)
        least = Amount(gpu_percent, demand.millicpus, demand.memory_bytes or 0)
        walk = self._ledger.emptiest_first if spread else self._ledger.fullest_first
        for name in walk(self._kind, least):
            if name not in self._rooms and name not in self._avoid and can_host(self._ledger.nodes[name], demand):
                yield name

    def _room(self, name: str) -> Room:
        return self._rooms.get(name) or self._ledger.rooms[name]

    def _take(self, demand: Demand, index: int, name: str) -> Slot | None:
        room = self._room(name)
        cards = room.cards_for(demand)
        if cards is None:
            return None
        slot = slot_for(demand, index, name, cards)
        self._rooms[name] = room.without(slot)
        return slot
