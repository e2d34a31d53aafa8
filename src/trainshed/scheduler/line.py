"""The order in which the waiting jobs of one pool are tried."""

import heapq
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from trainshed.scheduler.amounts import NOTHING, Amount, held_by, total
from trainshed.scheduler.fairness import Shares
from trainshed.scheduler.model import Holder, Request
from trainshed.scheduler.shape import Job, Shape


def seniority(request: Request) -> tuple[int, int, str]:
    return -request.priority, request.serial, request.job_id


def _overtook(holder: Holder, request: Request) -> bool:
    """Such a holder is not counted against the job, or its owner's own small jobs would keep it from the front."""
    other = holder.request
    return other.serial > request.serial and other.priority <= request.priority and other.gang != request.gang


class QueueLine:
    """One queue's jobs: by priority, then the user who holds least, then the order of submission."""

    def __init__(self, jobs: Iterable[Job], holders: Sequence[Holder], capacity: Amount) -> None:
        """`jobs` come in the order of `seniority`."""
        self._capacity = capacity
        self._jobs: dict[str, deque[Job]] = defaultdict(deque)
        for job in jobs:
            self._jobs[job.request.user].append(job)
        self._held: dict[str, Amount] = defaultdict(Amount)
        counted: dict[str, Amount] = defaultdict(Amount)
        for holder in holders:
            user = holder.request.user
            if user in self._jobs:
                amount = held_by(holder.placement)
                self._held[user] = self._held[user].plus(amount)
                if not _overtook(holder, self._jobs[user][0].request):
                    counted[user] = counted[user].plus(amount)
        self._users = sorted(self._rank(user, counted[user]) for user in self._jobs)
        self._blocked: set[Shape] = set()

    def first(self) -> Job | None:
        while self._users:
            job = self._jobs[self._users[0][-1]][0]
            if job.shape not in self._blocked:
                return job
            self.advance(NOTHING)
        return None

    def advance(self, given: Amount, *, blocked: bool = False) -> None:
        """Moves past the first job. If it was blocked, so is every later one of its shape, and they are left out."""
        user = heapq.heappop(self._users)[-1]
        jobs = self._jobs[user]
        job = jobs.popleft()
        if blocked:
            self._blocked.add(job.shape)
        while jobs and jobs[0].shape in self._blocked:
            jobs.popleft()
        self._held[user] = self._held[user].plus(given)
        if jobs:
            heapq.heappush(self._users, self._rank(user, self._held[user]))

    def _rank(self, user: str, held: Amount) -> tuple[int, float, int, str]:
        request = self._jobs[user][0].request
        return -request.priority, held.dominant_share(self._capacity), request.serial, user


class _Contender(NamedTuple):
    """A queue, with its first job. `history` and `used` are divided by its weight."""

    order: tuple[float, ...]
    queue: str
    history: float
    used: float
    job_size: float


class PoolLine:
    """Merges the queues' lines.

    First come jobs that lie within their queue's share, then those that begin within it and end beyond it, then those
    of queues that already have their share. A job of the second sort goes before a smaller one of the first if its
    queue has had less lately: it could otherwise never start.
    """

    def __init__(self, jobs: Iterable[Job], holders: Mapping[str, Sequence[Holder]], shares: Shares) -> None:
        """`holders` are the running jobs in this pool, by queue."""
        self._shares = shares
        by_queue: dict[str, list[Job]] = defaultdict(list)
        for job in jobs:
            by_queue[job.request.queue].append(job)
        self._lines = {name: QueueLine(own, holders.get(name, ()), shares.capacity) for name, own in by_queue.items()}
        self._within: list[_Contender] = []
        self._straddling: list[_Contender] = []
        self._beyond: list[_Contender] = []
        for name in self._lines:
            self._enter(name, holders.get(name, ()))

    def take(self) -> Job | None:
        """The next job. `settle` must follow."""
        heap = self._within or self._straddling or self._beyond
        if self._within and self._straddling:
            small, large = self._within[0], self._straddling[0]
            if large.job_size > small.job_size and (large.history, large.used) < (small.history, small.used):
                heap = self._straddling
        return self._lines[heapq.heappop(heap).queue].first() if heap else None

    def settle(self, job: Job, given: Amount, *, blocked: bool) -> None:
        self._lines[job.request.queue].advance(given, blocked=blocked)
        self._enter(job.request.queue, ())

    def _enter(self, queue: str, holders: Sequence[Holder]) -> None:
        job = self._lines[queue].first()
        if job is None:
            return
        shares, need, serial = self._shares, job.shape.need, job.request.serial
        counted = shares.used[queue]
        if holders:
            later = (held_by(holder.placement) for holder in holders if _overtook(holder, job.request))
            counted = counted.minus(total(amount for amount in later if not need.within(amount)))
        unused = shares.owed(queue).minus(counted)
        history, used = shares.weighted_history(queue), shares.weighted(queue, counted)
        order: tuple[float, ...] = history, used, serial
        if need.within(unused):
            heap, order = self._within, (used, serial)
        elif all(left > 0 for part, left in zip(need, unused, strict=True) if part):
            heap = self._straddling
        else:
            heap = self._beyond
        heapq.heappush(heap, _Contender(order, queue, history, used, need.dominant_share(shares.capacity)))
