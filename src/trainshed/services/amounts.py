"""Totals of what nodes have, what jobs hold and what is free, for people to read. Pure functions."""

from collections.abc import Iterable

from trainshed.scheduler.model import TRAINING, WHOLE_CARD_PERCENT, Cluster, Node, Slot
from trainshed.spec.catalog import Amount


def slots_on(cluster: Cluster, node: Node) -> list[Slot]:
    return [slot for holder in cluster.holders for slot in holder.placement if slot.node == node.name]


def capacity(node: Node) -> Amount:
    return Amount(cpu=node.millicpus / 1000, memory_bytes=node.memory_bytes, gpu=len(node.gpus))


def held(slots: Iterable[Slot]) -> Amount:
    return total(
        Amount(cpu=slot.millicpus / 1000, memory_bytes=slot.memory_bytes or 0, gpu=len(slot.gpus) * _card_share(slot))
        for slot in slots
    )


def free(cluster: Cluster, node: Node) -> Amount:
    """What a job could be given now."""
    if node.cordoned or node.scenario != TRAINING:
        return total([])
    slots = slots_on(cluster, node)
    used = held(slots)
    cards = set(node.gpus) - node.reserved_gpus - node.busy_gpus
    left = (1 - sum(_card_share(slot) for slot in slots if card in slot.gpus) for card in cards)
    return Amount(
        cpu=round(max((node.millicpus - node.busy_millicpus) / 1000 - used.cpu, 0), 3),
        memory_bytes=max(node.memory_bytes - node.busy_memory_bytes - used.memory_bytes, 0),
        gpu=round(sum(max(share, 0) for share in left), 2),
    )


def total(amounts: Iterable[Amount]) -> Amount:
    parts = list(amounts)
    return Amount(
        cpu=round(sum(part.cpu for part in parts), 3),
        memory_bytes=sum(part.memory_bytes for part in parts),
        gpu=round(sum(part.gpu for part in parts), 2),
    )


def _card_share(slot: Slot) -> float:
    return max(slot.gpu_compute_percent, slot.gpu_memory_percent) / WHOLE_CARD_PERCENT
