"""Sums of resources, for quotas and shares, where it does not matter which node or card they are on."""

from collections.abc import Iterable
from typing import NamedTuple

from trainshed.scheduler.model import WHOLE_CARD_PERCENT, Demand, Gang, Placement, Queue, Slot
from trainshed.spec.units import count, describe_size

UNLIMITED = 2**100


class Amount(NamedTuple):
    #: 100 for each whole card.
    gpu_percent: int = 0
    millicpus: int = 0
    memory_bytes: int = 0

    def plus(self, other: "Amount") -> "Amount":
        return Amount(self[0] + other[0], self[1] + other[1], self[2] + other[2])

    def minus(self, other: "Amount") -> "Amount":
        return Amount(self[0] - other[0], self[1] - other[1], self[2] - other[2])

    def times(self, number: int) -> "Amount":
        return Amount(self[0] * number, self[1] * number, self[2] * number)

    def capped(self, limit: "Amount") -> "Amount":
        return Amount(min(self[0], limit[0]), min(self[1], limit[1]), min(self[2], limit[2]))

    def beyond(self, limit: "Amount") -> "Amount":
        """How much is missing from `limit`. An overdrawn resource does not stand in the way of who needs none of it."""
        return Amount(*(max(need - have, 0) if need else 0 for need, have in zip(self, limit, strict=True)))

    def within(self, limit: "Amount") -> bool:
        gpu, cpu, memory = self
        return (not gpu or gpu <= limit[0]) and (not cpu or cpu <= limit[1]) and (not memory or memory <= limit[2])

    def begins_within(self, limit: "Amount") -> bool:
        """Whether `limit` has some of each resource that this needs."""
        return all(have > 0 for need, have in zip(self, limit, strict=True) if need)

    def fractions(self, whole: "Amount") -> list[float]:
        return [part / there if there else 0.0 for part, there in zip(self, whole, strict=True)]

    def dominant_share(self, whole: "Amount") -> float:
        """The largest fraction that this is of any one resource of `whole`."""
        gpu, cpu, memory = whole
        return max(self[0] / gpu if gpu else 0.0, self[1] / cpu if cpu else 0.0, self[2] / memory if memory else 0.0)

    def describe(self) -> str:
        parts = [describe_part(resource, value) for resource, value in enumerate(self) if value > 0]
        return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]])) or "nothing"


NOTHING = Amount()
GPU, CPU, MEMORY = RESOURCES = range(3)


def describe_part(resource: int, value: int) -> str:
    if resource == MEMORY:
        return f"{describe_size(value)} of memory"
    return count(value / WHOLE_CARD_PERCENT, "GPU") if resource == GPU else count(value / 1000, "CPU")


def total(amounts: Iterable[Amount]) -> Amount:
    return Amount(*map(sum, zip(*amounts, strict=True)))


def card_percent(replica: Demand | Slot) -> int:
    """A share of a card counts as the larger of its two parts."""
    return max(replica.gpu_compute_percent, replica.gpu_memory_percent)


def replica_need(demand: Demand) -> Amount:
    return Amount(demand.gpus * card_percent(demand), demand.millicpus, demand.memory_bytes or 0)


def gang_need(gang: Gang) -> Amount:
    return total(replica_need(demand).times(demand.replicas) for demand in gang)


def held_by(placement: Placement) -> Amount:
    gpu_percent = millicpus = memory_bytes = 0
    for slot in placement:
        gpu_percent += len(slot.gpus) * card_percent(slot)
        millicpus += slot.millicpus
        memory_bytes += slot.memory_bytes or 0
    return Amount(gpu_percent, millicpus, memory_bytes)


def quota_of(queue: Queue) -> Amount:
    gpu_percent = None if queue.max_gpus is None else queue.max_gpus * WHOLE_CARD_PERCENT
    limits = gpu_percent, queue.max_millicpus, queue.max_memory_bytes
    return Amount(*(UNLIMITED if limit is None else limit for limit in limits))
