"""Which running jobs to evict so that a waiting one fits."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import NamedTuple

from trainshed.scheduler.amounts import NOTHING, Amount, held_by
from trainshed.scheduler.ledger import Kind
from trainshed.scheduler.model import Cluster, Gang, Holder, Placement, Slot
from trainshed.scheduler.placement import place
from trainshed.scheduler.pool_state import PoolState
from trainshed.scheduler.room import Room
from trainshed.scheduler.shape import Job


class Candidate(NamedTuple):
    holder: Holder
    #: Its slots in the claimant's pool, and their sum. A job in another pool frees only quota.
    slots: Placement
    here: Amount
    held: Amount
    size: float
    #: The work that would be lost: its size times its time.
    loss: float

    @property
    def queue(self) -> str:
        return self.holder.request.queue


def _by_loss(candidate: Candidate) -> tuple[float, ...]:
    request = candidate.holder.request
    return request.priority, candidate.loss, candidate.size, -request.serial


def _by_time(candidate: Candidate) -> tuple[float, ...]:
    request = candidate.holder.request
    return request.priority, candidate.holder.run_seconds, -candidate.size, -request.serial


def _has_borrowed(unused: Amount, candidate: Candidate, need: Amount) -> bool:
    """Whether its queue is above its share in a resource that the candidate holds and the claimant needs."""
    return any(left < 0 and held and needed for left, held, needed in zip(unused, candidate.here, need, strict=True))


class Victims:
    """Chooses for the claimants of one pool, one after another. `spared` is shared, and grows as jobs are evicted."""

    def __init__(self, cluster: Cluster, pool: PoolState, spared: set[str]) -> None:
        self._cluster = cluster
        self._pool = pool
        self._spared = spared

    def choose(self, job: Job, kinds: Sequence[Kind], quota_left: Amount) -> list[Holder]:
        """A set with which the job fits and from which none can be left out, or an empty list."""
        request, need, shares = job.request, job.shape.need, self._pool.shares

        def useful(candidate: Candidate) -> bool:
            if candidate.holder.request.job_id in self._spared:
                return False
            frees_quota = candidate.queue == request.queue and not need.within(quota_left)
            return frees_quota or any(self._pool.idle.kind_of[slot.node] in kinds for slot in candidate.slots)

        own = [
            candidate
            for candidate in self._candidates.get(request.queue, ())
            if candidate.holder.request.priority < request.priority and useful(candidate)
        ]
        lent: list[Candidate] = []
        if need.within(shares.unused(request.queue)):
            for name, candidates in self._candidates.items():
                queue, unused = self._cluster.queues.get(name), shares.unused(name)
                if name != request.queue and min(unused) < 0 and (queue is None or queue.reclaimable):
                    lent += (
                        candidate
                        for candidate in candidates
                        if _has_borrowed(unused, candidate, need)
                        and useful(candidate)
                        and not candidate.slots[0].by_turn
                    )
        if not own and not lent:
            return []
        return [candidate.holder for candidate in _Search(job, self._pool, quota_left, lent, own).best()]

    @cached_property
    def _candidates(self) -> dict[str, list[Candidate]]:
        by_queue = defaultdict(list)
        for holder in self._cluster.holders:
            if not holder.stopping:
                slots, held = self._pool.slots_here(holder), held_by(holder.placement)
                size = held.dominant_share(self._pool.shares.capacity)
                candidate = Candidate(holder, slots, held_by(slots), held, size, size * holder.run_seconds)
                by_queue[holder.request.queue].append(candidate)
        return by_queue


class _Search:
    """The best set is a knapsack problem, so this compares a few greedy ones.

    Each takes candidates in some order until the job fits, and then gives back all that it can, the dearest first.
    What other queues have borrowed is taken before the claimant's own queue loses a job.
    """

    def __init__(
        self, job: Job, pool: PoolState, quota_left: Amount, lent: list[Candidate], own: list[Candidate]
    ) -> None:
        self._queue = job.request.queue
        self._shape = job.shape
        self._pool = pool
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
            max(victim.holder.request.priority for victim in victims),
            sum(victim.loss for victim in victims),
            len(victims),
        )

    def _while_borrowed(self, candidates: Iterable[Candidate]) -> Iterable[Candidate]:
        """Leaves out those whose queue is down to its share by the time they come up."""
        taken: dict[str, Amount] = defaultdict(Amount)
        for candidate in candidates:
            unused = self._pool.shares.unused(candidate.queue).plus(taken[candidate.queue])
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
