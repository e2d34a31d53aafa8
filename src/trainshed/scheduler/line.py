"""The order in which the waiting jobs of one pool are tried."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from trainshed.scheduler.amounts import NOTHING, Amount, held_by, total
from trainshed.scheduler.backlog import seniority, without
from trainshed.scheduler.model import Gang, Holder, Request
from trainshed.scheduler.placement import place
from trainshed.scheduler.pool_state import PoolState
from trainshed.scheduler.shape import Job, Shape

#: After so many, a job goes first whatever its user holds. Otherwise one long job of theirs would starve it.
MOST_OVERTAKINGS = 8


def _overtook(holder: Holder, request: Request) -> bool:
    """Such a holder is not counted against the job, or its owner's own small jobs would keep it from the front."""
    other = holder.request
    return other.serial > request.serial and other.priority <= request.priority and other.gang != request.gang


class _UserLine:
    """Merges one user's batches, looking only at the first job of each."""

    def __init__(self) -> None:
        self._firsts: list[tuple[tuple[int, int, str], Job, Iterator[Job]]] = []

    def __bool__(self) -> bool:
        return bool(self._firsts)

    @property
    def first(self) -> Job:
        return self._firsts[0][1]

    def add(self, first: Job, rest: Iterator[Job]) -> None:
        heapq.heappush(self._firsts, (seniority(first.request), first, rest))

    def advance(self, blocked: Container[Shape]) -> None:
        _, job, rest = heapq.heappop(self._firsts)
        if job.shape not in blocked and (following := next(rest, None)):
            self.add(following, rest)
        while self._firsts and self.first.shape in blocked:
            heapq.heappop(self._firsts)


class QueueLine:
    """One queue's jobs: by priority, then the user who holds least, then the order of submission."""

    def __init__(
        self,
        batches: Iterable[Iterable[Job]],
        holders: Sequence[Holder],
        capacity: Amount,
        overtaken: Mapping[str, int],
    ) -> None:
        self._overtaken = overtaken
        self._capacity = capacity
        self._jobs: dict[str, _UserLine] = defaultdict(_UserLine)
        for rest in map(iter, batches):
            if first := next(rest, None):
                self._jobs[first.request.user].add(first, rest)
        self._held: dict[str, Amount] = defaultdict(Amount)
        counted: dict[str, Amount] = defaultdict(Amount)
        for holder in holders:
            user = holder.request.user
            if user in self._jobs:
                amount = held_by(holder.placement)
                self._held[user] = self._held[user].plus(amount)
                if not _overtook(holder, self._jobs[user].first.request):
                    counted[user] = counted[user].plus(amount)
        self._users = sorted(self._rank(user, counted[user]) for user in self._jobs)
        self._blocked: set[Shape] = set()

    def first(self) -> Job | None:
        while self._users:
            job = self._jobs[self._users[0][-1]].first
            if job.shape not in self._blocked:
                return job
            self.advance(NOTHING)
        return None

    def advance(self, given: Amount, *, blocked: bool = False) -> None:
        """Moves past the first job. If it was blocked, so is every later one of its shape, and they are left out."""
        user = heapq.heappop(self._users)[-1]
        jobs = self._jobs[user]
        if blocked:
            self._blocked.add(jobs.first.shape)
        jobs.advance(self._blocked)
        self._held[user] = self._held[user].plus(given)
        if jobs:
            heapq.heappush(self._users, self._rank(user, self._held[user]))

    def _rank(self, user: str, held: Amount) -> tuple[int, float, int, str]:
        request = self._jobs[user].first.request
        is_overdue = self._overtaken.get(request.job_id, 0) >= MOST_OVERTAKINGS
        return -request.priority, -1.0 if is_overdue else held.dominant_share(self._capacity), request.serial, user


def _smaller_overtakers(job: Job, holders: Iterable[Holder]) -> Amount:
    later: dict[Gang, list[Amount]] = defaultdict(list)
    for holder in holders:
        if _overtook(holder, job.request):
            later[holder.request.gang].append(held_by(holder.placement))
    return total(total(amounts) for gang, amounts in later.items() if not Shape(gang, None).covers(job.shape))


class _Contender(NamedTuple):
    """A queue, with its first job. What it has had lately and what it holds are divided by its weight."""

    follows: bool
    history: float
    used: float
    serial: int
    queue: str
    shape: Shape


class PoolLine:
    """Merges the queues' lines.

    First come jobs that lie within their queue's share, then those that begin within it and end beyond it, then those
    of queues that already have their share. Among each sort, the queue that has had least lately goes first.

    Two exceptions keep a job from starving. The oldest job leads if it is of the first sort and its
    queue holds nothing. And one of the second sort goes before one of the first if its queue has had less lately,
    unless there is room for both.
    """

    def __init__(self, pool: PoolState, left_out: Collection[str], overtaken: Mapping[str, int]) -> None:
        shares, holders = pool.shares, pool.running
        self._shares = shares
        self._free = pool.free
        by_queue: dict[str, list[Iterator[Job]]] = defaultdict(list)
        for batch in pool.batches:
            by_queue[batch[0].request.queue].append(without(batch, left_out))
        self._lines = {
            name: QueueLine(own, holders.get(name, ()), shares.capacity, overtaken) for name, own in by_queue.items()
        }
        self._within: list[_Contender] = []
        self._straddling: list[_Contender] = []
        self._beyond: list[_Contender] = []
        firsts = [first for line in self._lines.values() if (first := line.first())]
        oldest = min(firsts, key=lambda job: job.request.serial, default=None)
        for job in firsts:
            may_lead = job is oldest and not all(other.shape.covers(job.shape) for other in firsts)
            self._enter(job, _smaller_overtakers(job, holders.get(job.request.queue, ())), may_lead)

    def take(self) -> Job | None:
        """The next job. `settle` must follow."""
        heap = self._within or self._straddling or self._beyond
        if self._within and self._straddling:
            within, straddling = self._within[0], self._straddling[0]
            if straddling[:3] < within[:3] and not self._leaves_room(within.shape, straddling.shape):
                heap = self._straddling
        return self._lines[heapq.heappop(heap).queue].first() if heap else None

    def settle(self, job: Job, given: Amount, *, blocked: bool) -> None:
        line = self._lines[job.request.queue]
        line.advance(given, blocked=blocked)
        if following := line.first():
            self._enter(following, NOTHING, may_lead=False)

    def _leaves_room(self, first: Shape, second: Shape) -> bool:
        return first.covers(second) and place(first.core + second.core, self._free) is not None

    def _enter(self, job: Job, excused: Amount, may_lead: bool) -> None:
        shares, queue, need = self._shares, job.request.queue, job.shape.need
        counted = shares.used[queue].minus(excused)
        unused = shares.owed(queue).minus(counted)
        within = need.within(unused)
        heap = self._within if within else self._straddling if need.begins_within(unused) else self._beyond
        leads = may_lead and within and not any(counted)
        history, used = shares.weighted_history(queue, excused), shares.weighted(queue, counted)
        heapq.heappush(heap, _Contender(not leads, history, used, job.request.serial, queue, job.shape))
