"""Sorts the waiting jobs by the pools in which they could start, if the jobs that run there made way."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping

from trainshed.scheduler.access import by_pool, pool_order, pools_for, takes_jobs
from trainshed.scheduler.amounts import quota_of
from trainshed.scheduler.backlog import Backlog, Likeness, without
from trainshed.scheduler.keeping import fitting_kinds
from trainshed.scheduler.ledger import Kind, Ledger
from trainshed.scheduler.model import Cluster, Request
from trainshed.scheduler.shape import Job, Shape


class Intake:
    """A job that can never fit, or waits for something outside the platform, is in no pool and so holds nobody up."""

    def __init__(self, cluster: Cluster, backlog: Backlog) -> None:
        self._cluster = cluster
        self._backlog = backlog
        nodes = by_pool(filter(takes_jobs, cluster.nodes))
        self.idle = {pool: Ledger(nodes[pool]) for pool in pool_order(cluster) if pool in nodes}
        #: The kinds of node on which a shape fits, by pool.
        self.kinds: dict[str, dict[Shape, list[Kind]]] = defaultdict(dict)
        #: Of the batches that have any.
        self._pools: dict[Likeness, list[str]] = {}

        known: dict[tuple[Shape, str, str, str | None], list[str]] = {}
        for likeness, batch in backlog.batches.items():
            (request, shape), key = batch[0], likeness[:4]
            if key not in known:
                known[key] = [pool for pool in pools_for(cluster, request) if self._could_start(request, shape, pool)]
            if known[key]:
                self._pools[likeness] = known[key]

    def batches(self, started: Collection[str], pinned: Mapping[str, str]) -> Iterator[tuple[list[Job], list[str]]]:
        """Each with its pools, and without the jobs that have started. A pinned job is a batch of its own."""
        apart = {*started, *pinned}
        touched = {Likeness.of(self._backlog.jobs[job_id]) for job_id in apart}
        for likeness, pools in self._pools.items():
            batch = self._backlog.batches[likeness]
            if batch := [*without(batch, apart)] if likeness in touched else batch:
                yield batch, pools
        yield from (([job], pools) for job, pools in self.jobs(apart.difference(started), pinned))

    def jobs(self, job_ids: Iterable[str], pinned: Mapping[str, str]) -> Iterator[tuple[Job, list[str]]]:
        """Those of them that wait in any pool, each with its pools."""
        for job_id in job_ids:
            if (job := self._backlog.jobs.get(job_id)) and (pools := self._pools.get(Likeness.of(job))):
                yield job, [pinned[job_id]] if job_id in pinned else pools

    def _could_start(self, request: Request, shape: Shape, pool: str) -> bool:
        if pool not in self.idle or not shape.need.within(quota_of(self._cluster.queues[request.queue])):
            return False
        if shape not in self.kinds[pool]:
            self.kinds[pool][shape] = fitting_kinds(shape.core, self.idle[pool])
        return bool(self.kinds[pool][shape])
