"""What decides whether a job fits. Jobs of one shape share one object, so a pass works each answer out once."""

from dataclasses import replace
from typing import NamedTuple

from trainshed.scheduler.amounts import gang_need
from trainshed.scheduler.model import Gang, Request


class Shape:
    def __init__(self, gang: Gang, min_available: int | None) -> None:
        self.gang = gang
        self.replicas = sum(demand.replicas for demand in gang)
        self.fewest = self.replicas if min_available is None else min(max(min_available, 1), self.replicas)
        #: The least that it starts with, and the sum of that.
        self.core = first_ranks(gang, self.fewest)
        self.need = gang_need(self.core)
        self.full_need = gang_need(gang)

    @staticmethod
    def of(request: Request) -> "Shape":
        return Shape(request.gang, request.min_available)


class Job(NamedTuple):
    request: Request
    shape: Shape


def first_ranks(gang: Gang, replicas: int) -> Gang:
    demands = []
    for demand in gang:
        taken = min(demand.replicas, replicas)
        if taken:
            demands.append(demand if taken == demand.replicas else replace(demand, replicas=taken))
        replicas -= taken
    return tuple(demands)
