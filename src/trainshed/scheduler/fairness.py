"""What each queue is owed of a pool, and how much of it each has had lately."""

from collections import defaultdict
from collections.abc import Mapping

from trainshed.scheduler.access import by_pool
from trainshed.scheduler.amounts import NOTHING, RESOURCES, Amount, held_by, quota_of, total
from trainshed.scheduler.model import TRAINING, WHOLE_CARD_PERCENT, Cluster, Node, Slot

#: Longer evens out longer jobs; shorter forgives sooner a queue that used what nobody else wanted.
HALF_LIFE_SECONDS = 6 * 3600
_FORGOTTEN = 1e-15


def accrue(cluster: Cluster, seconds: float) -> dict[str, float]:
    """The new `served`: a decaying average of each queue's share of each resource of each pool."""
    remaining = 0.5 ** (max(seconds, 0) / HALF_LIFE_SECONDS)
    served = {key: value * remaining for key, value in cluster.served.items()}
    nodes = [node for node in cluster.nodes if node.scenario == TRAINING]
    sizes = {pool: total(map(_size, members)) for pool, members in by_pool(nodes).items()}
    pool_of = {node.name: node.pool for node in nodes}
    slots: dict[tuple[str, str], list[Slot]] = defaultdict(list)
    for holder in cluster.holders:
        for slot in holder.placement:
            if slot.node in pool_of:
                slots[holder.request.queue, pool_of[slot.node]].append(slot)
    for (queue, pool), held in slots.items():
        for key, fraction in zip(_keys(queue, pool), held_by(tuple(held)).fractions(sizes[pool]), strict=True):
            served[key] = served.get(key, 0.0) + fraction * (1 - remaining)
    return {key: value for key, value in served.items() if value > _FORGOTTEN}


def _keys(queue: str, pool: str) -> list[str]:
    return [f"{queue}@{pool}/{resource}" for resource in ("gpu", "cpu", "memory")]


def _size(node: Node) -> Amount:
    return Amount(len(set(node.gpus) - node.reserved_gpus) * WHOLE_CARD_PERCENT, node.millicpus, node.memory_bytes)


def divide(capacity: int, asks: Mapping[str, int], weights: Mapping[str, int]) -> dict[str, int]:
    """By weight, but nobody gets more than it asks for, and what it leaves goes to the others."""
    parts = {}
    weight_left = sum(weights[name] for name in asks)
    for name in sorted(asks, key=lambda name: (asks[name] / weights[name], name)):
        parts[name] = min(asks[name], capacity * weights[name] // weight_left)
        capacity -= parts[name]
        weight_left -= weights[name]
    return parts


class Shares:
    """The queues' standing in one pool. A queue that no longer exists is owed nothing."""

    def __init__(
        self, cluster: Cluster, pool: str, capacity: Amount, used: Mapping[str, Amount], asks: Mapping[str, Amount]
    ) -> None:
        self.capacity = capacity
        self.used: dict[str, Amount] = defaultdict(Amount, used)
        queues = {name: cluster.queues[name] for name in asks if name in cluster.queues}
        self._weights = {name: max(queue.weight, 1) for name, queue in queues.items()}
        allowed = {name: asks[name].capped(quota_of(queue)) for name, queue in queues.items()}
        parts = [
            divide(capacity[resource], {name: ask[resource] for name, ask in allowed.items()}, self._weights)
            for resource in RESOURCES
        ]
        self._owed = {name: Amount(*(part[name] for part in parts)) for name in queues}
        self._served = {name: [cluster.served.get(key, 0.0) for key in _keys(name, pool)] for name in queues}

    def owed(self, queue: str) -> Amount:
        return self._owed.get(queue, NOTHING)

    def unused(self, queue: str) -> Amount:
        """What is left of its share. A part is negative where the queue has borrowed."""
        return self.owed(queue).minus(self.used[queue])

    def charge(self, queue: str, amount: Amount) -> None:
        self.used[queue] = self.used[queue].plus(amount)

    def refund(self, queue: str, amount: Amount) -> None:
        self.used[queue] = self.used[queue].minus(amount)

    def others_are_owed(self, queue: str) -> bool:
        return any(max(self.unused(other)) > 0 for other in self._owed if other != queue)

    def weighted(self, queue: str, used: Amount) -> float:
        return used.dominant_share(self.capacity) / self._weights[queue]

    def weighted_history(self, queue: str, excused: Amount) -> float:
        """Its recent dominant share, as if it had not held `excused` all along."""
        served = self._served[queue]
        if any(excused):
            served = [max(had - less, 0) for had, less in zip(served, excused.fractions(self.capacity), strict=True)]
        return max(served) / self._weights[queue]
