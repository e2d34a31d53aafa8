"""Sorts the waiting jobs by the pools in which they could start, if the jobs that run there made way."""

from collections import defaultdict
from collections.abc import Iterable

from trainshed.scheduler.access import by_pool, pool_order, pools_for, takes_jobs
from trainshed.scheduler.amounts import quota_of
from trainshed.scheduler.keeping import fitting_kinds
from trainshed.scheduler.ledger import Kind, Ledger
from trainshed.scheduler.line import seniority
from trainshed.scheduler.model import Cluster, Gang, Request
from trainshed.scheduler.shape import Job, Shape


class Intake:
    """A job that can never fit, or waits for something outside the platform, is in no pool and so holds nobody up."""

    def __init__(self, cluster: Cluster, waiting: Iterable[Request]) -> None:
        self._cluster = cluster
        nodes = by_pool(filter(takes_jobs, cluster.nodes))
        self.idle = {pool: Ledger(nodes[pool]) for pool in pool_order(cluster) if pool in nodes}
        #: The kinds of node on which a shape fits, by pool.
        self.kinds: dict[str, dict[Shape, list[Kind]]] = defaultdict(dict)
        #: In the order of `seniority`, each with its pools.
        self.jobs: list[tuple[Job, list[str]]] = []

        shapes: dict[tuple[Gang, int | None], Shape] = {}
        pools: dict[tuple[Shape, str, str, str | None], list[str]] = {}
        for request in sorted(waiting, key=seniority):
            shape = shapes.get((request.gang, request.min_available))
            if shape is None:
                shape = shapes[request.gang, request.min_available] = Shape.of(request)
            key = shape, request.tenant, request.queue, request.pool
            if key not in pools:
                pools[key] = [pool for pool in pools_for(cluster, request) if self._could_start(request, shape, pool)]
            if pools[key]:
                self.jobs.append((Job(request, shape), pools[key]))

    def _could_start(self, request: Request, shape: Shape, pool: str) -> bool:
        if pool not in self.idle or not shape.need.within(quota_of(self._cluster.queues[request.queue])):
            return False
        if shape not in self.kinds[pool]:
            self.kinds[pool][shape] = fitting_kinds(shape.core, self.idle[pool])
        return bool(self.kinds[pool][shape])
