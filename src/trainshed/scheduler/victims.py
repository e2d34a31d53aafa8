"""Which running jobs to evict so that a waiting one fits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from trainshed.scheduler.amounts import NOTHING, RESOURCES, Amount, held_by
from trainshed.scheduler.ledger import Kind
from trainshed.scheduler.model import Cluster, Gang, Holder, Placement, Slot
from trainshed.scheduler.placement import place
from trainshed.scheduler.pool_state import PoolState
from trainshed.scheduler.room import Room
from trainshed.scheduler.shape import Job


class Candidate(NamedTuple):
    holder: Holder
    job_id: str
    queue: str
    priority: int
    #: Its slots in the claimant's pool, their kind and their sum. A job in another pool frees only quota.
    slots: Placement
    kind: Kind | None
    here: Amount
    held: Amount
    size: float
    #: What its queue was given by turn after this job began. That does not make a loan of this job.
    excused: Amount

    @property
    def loss(self) -> float:
        return self.size * self.holder.run_seconds


def _by_loss(candidate: Candidate) -> tuple[float, ...]:
    return candidate.priority, candidate.loss, candidate.size, -candidate.holder.request.serial


def _by_time(candidate: Candidate) -> tuple[float, ...]:
    return candidate.priority, candidate.holder.run_seconds, -candidate.size, -candidate.holder.request.serial


def _has_borrowed(unused: Amount, candidate: Candidate, need: Amount) -> bool:
    """Whether its queue is above its share in a resource that the candidate holds and the claimant needs."""
    here, excused = candidate.here, candidate.excused
    for part in RESOURCES:  # noqa: SIM110 - any() takes three times as long, and this is the search's inner loop
        if unused[part] + excused[part] < 0 and here[part] and need[part]:
            return True
    return False


class Victims:
    """Chooses for the claimants of one pool, one after another."""

    def __init__(self, cluster: Cluster, pool: PoolState, spared: set[str]) -> None:
        """`spared` are the jobs that this pass has started or evicted. Those chosen here are added to it."""
        self._cluster = cluster
        self._pool = pool
        self._spared = spared
        # Taken before the line is walked, since what a queue is given or keeps later makes no loan of its older jobs.
        self._unused = {queue: pool.shares.unused(queue) for queue in pool.running}
        self._reclaimable = {
            name for name in pool.running if name not in cluster.queues or cluster.queues[name].reclaimable
        }
        self._own: dict[str, list[Candidate]] = {}
        self._lent: dict[str, list[Candidate]] = {}

    def choose(self, job: Job, kinds: Sequence[Kind], quota_left: Amount) -> list[Holder]:
        """A set with which the job fits and from which none can be left out, or an empty list."""
        request, need = job.request, job.shape.need
        short_of_quota = not need.within(quota_left)
        own = [
            candidate
            for candidate in takewhile(lambda other: other.priority < request.priority, self._jobs_of(request.queue))
            if (short_of_quota or candidate.kind in kinds) and candidate.job_id not in self._spared
        ]
        lent: list[Candidate] = []
        if need.within(self._pool.shares.unused(request.queue)) and (own or not short_of_quota):
            for queue in sorted(self._reclaimable - {request.queue}):
                unused = self._unused[queue]
                if any(unused[part] < 0 and need[part] for part in RESOURCES):
                    loans = self._loans_to(queue)
                    lent += (loan for loan in loans if loan.kind in kinds and _has_borrowed(unused, loan, need))
        if not own and not lent:
            return []
        victims = _Search(job, self._pool, self._unused, quota_left, lent, own).best()
        for victim in victims:
            self._spared.add(victim.job_id)
            self._lent.pop(victim.queue, None)
            self._unused[victim.queue] = self._unused.get(victim.queue, NOTHING).plus(victim.here)
        return [victim.holder for victim in victims]

    def _loans_to(self, queue: str) -> list[Candidate]:
        if queue not in self._lent:
            self._lent[queue] = [
                candidate
                for candidate in self._jobs_of(queue)
                if candidate.slots and not candidate.slots[0].by_turn and candidate.job_id not in self._spared
            ]
        return self._lent[queue]

    def _jobs_of(self, queue: str) -> list[Candidate]:
        """Those that lose least come first."""
        if queue not in self._own:
            candidates, by_turn = [], NOTHING
            for holder in sorted(self._running[queue], key=lambda h: (h.run_seconds, not h.placement[0].by_turn)):
                candidate = self._candidate(holder, by_turn)
                if holder.placement[0].by_turn:
                    by_turn = by_turn.plus(candidate.here)
                if candidate.job_id not in self._spared:
                    candidates.append(candidate)
            self._own[queue] = sorted(candidates, key=_by_loss)
        return self._own[queue]

    def _candidate(self, holder: Holder, excused: Amount) -> Candidate:
        request, slots, held = holder.request, self._pool.slots_here(holder), held_by(holder.placement)
        here = held if len(slots) == len(holder.placement) else held_by(slots)
        kind = self._pool.idle.kind_of[slots[0].node] if slots else None
        size = held.dominant_share(self._pool.shares.capacity)
        return Candidate(
            holder, request.job_id, request.queue, request.priority, slots, kind, here, held, size, excused
        )

    @cached_property
    def _running(self) -> dict[str, list[Holder]]:
        by_queue = defaultdict(list)
        for holder in self._cluster.holders:
            if holder.placement and not holder.stopping:
                by_queue[holder.request.queue].append(holder)
        return by_queue


class _Search:
    """The best set is a knapsack problem, so this compares a few greedy ones.

    Each takes candidates in some order until the job fits, and then gives back all that it can, the dearest first.
    What other queues have borrowed is taken before the claimant's own queue loses a job.
    """

    def __init__(
        self,
        job: Job,
        pool: PoolState,
        unused: Mapping[str, Amount],
        quota_left: Amount,
        lent: list[Candidate],
        own: list[Candidate],
    ) -> None:
        self._queue = job.request.queue
        self._shape = job.shape
        self._pool = pool
        self._unused = unused
        self._quota_left = quota_left
        self._lent = lent
        self._own = own

    def best(self) -> list[Candidate]:
        cheapest = self._gather(self._ordered(_by_loss))
        if not cheapest or (len(cheapest) == 1 and self._is_fair(cheapest)):
            return cheapest
        options = [cheapest, self._gather(self._ordered(_by_time))]
        if not all(map(self._is_fair, options)):
            options.append(self._gather(self._while_borrowed(self._ordered(_by_loss))))
            options.append(self._gather(self._while_borrowed(self._node_by_node())))
        return min((option for option in options if option and self._is_fair(option)), key=self._cost, default=[])

    def _ordered(self, key: Callable[[Candidate], tuple[float, ...]]) -> list[Candidate]:
        return sorted(self._lent, key=key) + sorted(self._own, key=key)

    def _node_by_node(self) -> list[Candidate]:
        """From the emptiest node on, so that what may be taken from a queue is not scattered."""
        rooms = self._pool.soon.rooms
        lent = sorted(self._lent, key=_by_loss)
        lent.sort(key=lambda candidate: (rooms[candidate.slots[0].node][:2], candidate.slots[0].node), reverse=True)
        return lent + sorted(self._own, key=_by_loss)

    def _cost(self, victims: list[Candidate]) -> tuple[float, ...]:
        return (
            any(victim.queue == self._queue for victim in victims),
            max(victim.priority for victim in victims),
            sum(victim.loss for victim in victims),
            len(victims),
        )

    def _while_borrowed(self, candidates: Iterable[Candidate]) -> Iterable[Candidate]:
        """Leaves out those whose queue is down to its share by the time they come up."""
        taken: dict[str, Amount] = defaultdict(Amount)
        for candidate in candidates:
            unused = self._unused.get(candidate.queue, NOTHING).plus(taken[candidate.queue])
            if candidate.queue == self._queue or _has_borrowed(unused, candidate, self._shape.need):
                taken[candidate.queue] = taken[candidate.queue].plus(candidate.here)
                yield candidate

    def _is_fair(self, victims: list[Candidate]) -> bool:
        """Only the last job taken from a queue may bring it down to its share, or below."""
        smallest_first = sorted(victims, key=lambda victim: victim.size)
        return len(list(self._while_borrowed(smallest_first))) == len(victims)

    def _gather(self, candidates: Iterable[Candidate]) -> list[Candidate]:
        trial = _Trial(self._queue, self._shape.core, self._shape.need, self._pool, self._quota_left)
        taken = []
        for candidate in candidates:
            taken.append(candidate)
            if trial.release(candidate) and trial.fits():
                break
        else:
            return []
        needed = []
        for candidate in reversed(taken):
            if trial.restore(candidate) and not trial.fits():
                trial.release(candidate)
                needed.append(candidate)
        return needed[::-1]


class _Trial:
    """The pool and the quota as they would be without some jobs."""

    def __init__(self, queue: str, gang: Gang, need: Amount, pool: PoolState, quota_left: Amount) -> None:
        self._queue = queue
        self._gang = gang
        self._need = need
        self._soon = pool.soon
        self._quota_left = quota_left
        self._quota_is_short = not need.within(quota_left)
        self._rooms: dict[str, Room] = {}
        #: Those of the changed rooms that could hold a replica. The others make no difference.
        self._usable: dict[str, Room] = {}

    def fits(self) -> bool:
        return self._need.within(self._quota_left) and place(self._gang, self._soon, supposing=self._usable) is not None

    def release(self, candidate: Candidate) -> bool:
        """Returns whether this can have changed the answer of `fits`, as does `restore`."""
        return self._apply(candidate, Room.regaining, candidate.held)

    def restore(self, candidate: Candidate) -> bool:
        return self._apply(candidate, Room.without, NOTHING.minus(candidate.held))

    def _apply(self, candidate: Candidate, change: Callable[[Room, Slot], Room], quota: Amount) -> bool:
        matters = self._quota_is_short and candidate.queue == self._queue
        if matters:
            self._quota_left = self._quota_left.plus(quota)
        for slot in candidate.slots:
            room = self._rooms[slot.node] = change(self._rooms.get(slot.node) or self._soon.rooms[slot.node], slot)
            if any(room.cards_for(demand) is not None for demand in self._gang):
                self._usable[slot.node] = room
                matters = True
            elif self._usable.pop(slot.node, None):
                matters = True
        return matters
