"""What is left of one node."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from trainshed.scheduler.model import WHOLE_CARD_PERCENT, Demand, Node, Slot


class Card(NamedTuple):
    device: int
    compute_percent: int
    memory_percent: int


class Room(NamedTuple):
    """Rooms sort from the fullest to the emptiest. A part is negative if a node shrank under its jobs."""

    gpu_percent: int
    millicpus: int
    memory_bytes: int
    cards: tuple[Card, ...]

    def cards_for(self, demand: Demand) -> tuple[int, ...] | None:
        """The cards that one replica would get, or None if it does not fit."""
        if demand.millicpus > self.millicpus or (demand.memory_bytes and demand.memory_bytes > self.memory_bytes):
            return None
        if not demand.gpus:
            return ()
        compute, memory = demand.gpu_compute_percent, demand.gpu_memory_percent
        fitting = [card for card in self.cards if card.compute_percent >= compute and card.memory_percent >= memory]
        if len(fitting) < demand.gpus:
            return None
        if min(compute, memory) < WHOLE_CARD_PERCENT:
            # Shares go onto the fullest cards, which leaves whole cards for those who need them.
            fitting.sort(key=lambda card: card.compute_percent + card.memory_percent)
        return tuple(sorted(card.device for card in fitting[: demand.gpus]))

    def without(self, slot: Slot) -> "Room":
        return self._changed(slot, -1)

    def regaining(self, slot: Slot) -> "Room":
        return self._changed(slot, 1)

    def capped(self, limit: "Room") -> "Room":
        cards = (
            Card(own.device, min(own[1], other[1]), min(own[2], other[2]))
            for own, other in zip(self.cards, limit.cards, strict=True)
        )
        return room_of(min(self.millicpus, limit.millicpus), min(self.memory_bytes, limit.memory_bytes), cards)

    def _changed(self, slot: Slot, sign: int) -> "Room":
        gpu_percent, cards = self.gpu_percent, self.cards
        if slot.gpus:
            changed = list(cards)
            for position, (device, compute, memory) in enumerate(cards):
                if device in slot.gpus:
                    card = Card(
                        device, compute + sign * slot.gpu_compute_percent, memory + sign * slot.gpu_memory_percent
                    )
                    gpu_percent += max(min(card[1], card[2]), 0) - max(min(compute, memory), 0)
                    changed[position] = card
            cards = tuple(changed)
        memory_bytes = self.memory_bytes + sign * (slot.memory_bytes or 0)
        return Room(gpu_percent, self.millicpus + sign * slot.millicpus, memory_bytes, cards)


def room_of(millicpus: int, memory_bytes: int, cards: Iterable[Card]) -> Room:
    cards = tuple(cards)
    gpu_percent = sum(max(min(compute, memory), 0) for _, compute, memory in cards)
    return Room(gpu_percent, millicpus, memory_bytes, cards)


def idle_room(node: Node) -> Room:
    """With no job on the node. What is reserved, or used outside the platform, is left out."""
    usable = [gpu for gpu in node.gpus if gpu not in node.reserved_gpus and gpu not in node.busy_gpus]
    cards = tuple(Card(gpu, WHOLE_CARD_PERCENT, WHOLE_CARD_PERCENT) for gpu in usable)
    millicpus, memory_bytes = node.millicpus - node.busy_millicpus, node.memory_bytes - node.busy_memory_bytes
    return Room(len(cards) * WHOLE_CARD_PERCENT, max(millicpus, 0), max(memory_bytes, 0), cards)


def without_outside_use(node: Node) -> Node:
    is_used = node.busy_gpus or node.busy_millicpus or node.busy_memory_bytes
    return replace(node, busy_gpus=frozenset(), busy_millicpus=0, busy_memory_bytes=0) if is_used else node


def rooms_left(rooms: dict[str, Room], slots: Iterable[Slot]) -> dict[str, Room]:
    """Slots on other nodes are passed over."""
    left = dict(rooms)
    for slot in slots:
        if slot.node in left:
            left[slot.node] = left[slot.node].without(slot)
    return left
