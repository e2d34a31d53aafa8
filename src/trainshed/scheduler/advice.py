"""Which changes to a waiting job would start it now. Each is tried on the scheduler itself."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from trainshed.scheduler.access import may_submit_to
from trainshed.scheduler.amounts import CPU, MEMORY, describe_part, replica_need
from trainshed.scheduler.backlog import Backlog
from trainshed.scheduler.model import Cluster, Decisions, Demand, Request
from trainshed.scheduler.schedule import schedule
from trainshed.scheduler.shape import Shape
from trainshed.spec.fields import Priority
from trainshed.spec.units import count

#: Each try is a whole pass.
_QUEUES_TRIED = 8
_SIZE_STEPS = 32
_MEBIBYTE = 2**20


class Adviser:
    def __init__(self, cluster: Cluster, waiting: Backlog, request: Request) -> None:
        """Each try changes `waiting`, and changes it back."""
        self._cluster = cluster
        self._request = request
        self._waiting = waiting

    def advice(self, viewer_tenant: str | None, max_priority: Priority) -> list[str]:
        return [
            *self._fewer_replicas(),
            *self._fewer_gpus(),
            *self._less(CPU, lambda demand: demand.millicpus, 1000, _with_millicpus),
            *self._less(MEMORY, lambda demand: demand.memory_bytes or 0, 1024 * _MEBIBYTE, _with_memory),
            *self._higher_priority(max_priority),
            *self._elsewhere(viewer_tenant),
        ]

    def _try(self, changed: Request) -> Decisions:
        self._waiting.put(changed)
        decisions = schedule(self._cluster, self._waiting)
        self._waiting.put(self._request)
        return decisions

    def _starts(self, changed: Request) -> bool:
        return any(start.job_id == changed.job_id for start in self._try(changed).starts)

    def _most(self, values: Sequence[int], change: Callable[[int], Request]) -> int | None:
        """The largest of the ascending `values` that was seen to start the job."""
        if not values or not self._starts(change(values[0])):
            return None
        low, high = 0, len(values) - 1
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if self._starts(change(values[middle])) else (low, middle - 1)
        return values[low]

    def _resized(self, change: Callable[[Demand, int], Demand]) -> Callable[[int], Request]:
        return lambda value: replace(self._request, gang=tuple(change(demand, value) for demand in self._request.gang))

    def _each(self) -> str:
        return " for each replica" if Shape.of(self._request).replicas > 1 else ""

    def _fewer_replicas(self) -> Iterator[str]:
        choices = range(self._request.lowest_min_available, Shape.of(self._request).fewest)
        if most := self._most(choices, lambda replicas: replace(self._request, min_available=replicas)):
            yield f"Set `min_available` to {most}."

    def _fewer_gpus(self) -> Iterator[str]:
        largest = max(self._request.gang, key=lambda demand: demand.gpus)
        fewer = range(1, largest.gpus)
        if most := self._most(fewer, self._resized(_with_gpus)):
            yield f"Ask for {count(most, 'GPU')}{self._each()}."
        elif most := self._most(fewer, self._resized(_scaled_to_gpus)):
            yield f"Ask for {replica_need(_scaled_to_gpus(largest, most)).describe()}{self._each()}."

    def _less(
        self, resource: int, asked: Callable[[Demand], int], unit: int, change: Callable[[Demand, int], Demand]
    ) -> Iterator[str]:
        largest = max(map(asked, self._request.gang))
        step = unit * max(largest // unit // _SIZE_STEPS, 1) if largest > unit else unit // 4
        if most := self._most(range(step, largest, step), self._resized(change)):
            yield f"Ask for {describe_part(resource, most)}{self._each()}."

    def _higher_priority(self, highest: Priority) -> Iterator[str]:
        job_id = self._request.job_id
        for priority in list(Priority)[self._request.priority : highest.level]:
            decisions = self._try(replace(self._request, priority=priority.level))
            if any(start.job_id == job_id for start in decisions.starts):
                yield f"Raise its priority to {priority}."
                return
            if victims := sum(eviction.claimant == job_id for eviction in decisions.evictions):
                yield f"Raise its priority to {priority}: it would preempt {count(victims, 'job')} and then start."
                return

    def _elsewhere(self, viewer_tenant: str | None) -> Iterator[str]:
        cluster, request = self._cluster, self._request
        if request.pool is not None and self._starts(replace(request, pool=None)):
            yield "Leave `pool` out."
        tenants = {request.tenant, viewer_tenant or request.tenant}
        queues = [
            name
            for name in sorted(cluster.queues)
            if name != request.queue and all(may_submit_to(cluster, tenant, name) for tenant in tenants)
        ]
        for name in queues[:_QUEUES_TRIED]:
            if self._starts(replace(request, queue=name)):
                yield f"Use the queue '{name}'."


def _with_gpus(demand: Demand, gpus: int) -> Demand:
    return replace(demand, gpus=min(demand.gpus, gpus))


def _scaled_to_gpus(demand: Demand, gpus: int) -> Demand:
    """CPUs and memory shrink with the cards, as a job's default CPUs do."""
    if demand.gpus <= gpus:
        return demand
    memory_bytes = demand.memory_bytes and demand.memory_bytes * gpus // demand.gpus
    return replace(demand, gpus=gpus, millicpus=demand.millicpus * gpus // demand.gpus, memory_bytes=memory_bytes)


def _with_millicpus(demand: Demand, millicpus: int) -> Demand:
    return replace(demand, millicpus=min(demand.millicpus, millicpus))


def _with_memory(demand: Demand, memory_bytes: int) -> Demand:
    return replace(demand, memory_bytes=demand.memory_bytes and min(demand.memory_bytes, memory_bytes))
