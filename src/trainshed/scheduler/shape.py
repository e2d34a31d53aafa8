"""What decides whether a job fits. Jobs of one shape share one object, so a pass works each answer out once."""

from dataclasses import replace
from typing import NamedTuple

from trainshed.scheduler.amounts import gang_need, replica_need
from trainshed.scheduler.model import Demand, Gang, Request


class Shape:
    def __init__(self, gang: Gang, min_available: int | None) -> None:
        self.gang = gang
        self.replicas = sum(demand.replicas for demand in gang)
        self.fewest = self.replicas if min_available is None else min(max(min_available, 1), self.replicas)
        #: The least that it starts with, and the sum of that.
        self.core = first_ranks(gang, self.fewest)
        self.need = gang_need(self.core)
        self.full_need = gang_need(gang)

    def covers(self, other: "Shape") -> bool:
        """Whether the other is no harder to fit, in any respect."""
        return other.need.within(self.need) and all(
            any(_replica_covers(own, demand) for own in self.core) for demand in other.core
        )

    @staticmethod
    def of(request: Request) -> "Shape":
        return Shape(request.gang, request.min_available)


class Job(NamedTuple):
    request: Request
    shape: Shape


def _replica_covers(own: Demand, other: Demand) -> bool:
    return (
        other.gpus <= own.gpus
        and replica_need(other).within(replica_need(own))
        and (other.scratch_bytes or 0) <= (own.scratch_bytes or 0)
        and all(getattr(other, key) in (None, getattr(own, key)) for key in ("architecture", "vendor", "accelerator"))
        and other.node_selector in ((), own.node_selector)
        and own.tolerations in ((), other.tolerations)
    )


def first_ranks(gang: Gang, replicas: int) -> Gang:
    demands = []
    for demand in gang:
        taken = min(demand.replicas, replicas)
        if taken:
            demands.append(demand if taken == demand.replicas else replace(demand, replicas=taken))
        replicas -= taken
    return tuple(demands)
