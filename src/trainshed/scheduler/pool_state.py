"""One pool's books during a pass."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

from trainshed.scheduler.amounts import Amount, held_by, total
from trainshed.scheduler.fairness import Shares
from trainshed.scheduler.ledger import Ledger
from trainshed.scheduler.model import Cluster, Holder, Placement, Slot
from trainshed.scheduler.room import Room, rooms_left
from trainshed.scheduler.shape import Job


class PoolState:
    """`free` is what a job may take now, and `soon` what it may count on once the stopping jobs have gone.

    What is promised or kept comes out of `soon`, and `free` never exceeds `soon`. So a waiting job uses up what is
    on its way before it idles what is there.
    """

    def __init__(self, cluster: Cluster, name: str, idle: Ledger, batches: Sequence[Sequence[Job]]) -> None:
        self.name = name
        self.idle = idle
        self.batches = batches
        #: The jobs that are not stopping, by queue.
        self.running: dict[str, list[Holder]] = defaultdict(list)
        staying: dict[str, list[Slot]] = defaultdict(list)
        leaving: list[Slot] = []
        asked: dict[str, list[Amount]] = defaultdict(list)
        for holder in cluster.holders:
            queue = holder.request.queue
            if not (slots := self.slots_here(holder)):
                continue
            if holder.stopping:
                leaving += slots
                if holder.evicted_for is not None:
                    # It will wait again. Counting it meanwhile keeps the shares steady through an eviction.
                    asked[queue].append(held_by(slots))
            else:
                self.running[queue].append(holder)
                staying[queue] += slots
        used = {queue: held_by(tuple(slots)) for queue, slots in staying.items()}
        for queue, amount in used.items():
            asked[queue].append(amount)
        for batch in batches:
            request, shape = batch[0]
            asked[request.queue].append(shape.full_need.times(len(batch)))
        self.shares = Shares(cluster, name, idle.total(), used, {queue: total(own) for queue, own in asked.items()})
        rooms = rooms_left(idle.rooms, (slot for slots in staying.values() for slot in slots))
        self.soon = Ledger(idle.nodes.values(), rooms)
        self.free = Ledger(idle.nodes.values(), rooms_left(rooms, leaving))

    def slots_here(self, holder: Holder) -> Placement:
        return tuple(slot for slot in holder.placement if slot.node in self.idle.nodes)

    def start(self, placement: Placement) -> None:
        for slot in placement:
            free, soon = self.free.rooms[slot.node], self.soon.rooms[slot.node]
            left = free.without(slot)
            self.free.set(slot.node, left)
            self.soon.set(slot.node, left if soon is free else soon.without(slot))

    def promise(self, placement: Placement) -> None:
        for slot in placement:
            self.lower([(slot.node, self.soon.rooms[slot.node].without(slot))])

    def lower(self, rooms: Iterable[tuple[str, Room]]) -> None:
        for name, room in rooms:
            self.soon.set(name, room)
            self.free.set(name, self.free.rooms[name].capped(room))

    def evict(self, holder: Holder) -> None:
        slots = self.slots_here(holder)
        for slot in slots:
            self.soon.set(slot.node, self.soon.rooms[slot.node].regaining(slot))
        self.shares.refund(holder.request.queue, held_by(slots))
