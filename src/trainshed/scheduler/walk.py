"""One walk along the line of every pool. Each job starts, is promised what is coming free, evicts, or keeps."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace

from trainshed.scheduler.amounts import NOTHING, Amount, held_by
from trainshed.scheduler.backlog import job_seniority
from trainshed.scheduler.intake import Intake
from trainshed.scheduler.keeping import keep_nodes
from trainshed.scheduler.line import PoolLine
from trainshed.scheduler.model import Cluster, Eviction, Placement
from trainshed.scheduler.placement import place, place_most
from trainshed.scheduler.pool_state import PoolState
from trainshed.scheduler.quotas import Quotas
from trainshed.scheduler.shape import Job, Shape
from trainshed.scheduler.victims import Victims

#: Of one queue's blocked jobs in one pool, how many keep resources. One is enough against starvation, since each
#: reaches the front in time; a few more let jobs that need different things gather them side by side.
KEEPERS_PER_QUEUE = 8
#: A search for victims looks at every running job, so a pass makes a bounded number. The next pass goes on.
CLAIMS_PER_POOL = 16


@dataclass
class Outcome:
    starts: dict[str, Placement] = field(default_factory=dict)
    evictions: list[Eviction] = field(default_factory=list)
    #: Where jobs will go once the stopping ones have gone.
    promises: dict[str, Placement] = field(default_factory=dict)
    #: The nodes on which blocked jobs keep something, in the order of their turns.
    keeps: dict[str, set[str]] = field(default_factory=dict)
    #: Jobs that kept or evicted in one pool and then found room in this later one.
    moved: dict[str, str] = field(default_factory=dict)


def _by_seniority(jobs: Iterable[tuple[Job, list[str]]]) -> list[tuple[Job, list[str]]]:
    return sorted(jobs, key=lambda each: job_seniority(each[0]))


class Walk:
    def __init__(self, cluster: Cluster, intake: Intake, started: Collection[str], pinned: Mapping[str, str]) -> None:
        """`started` are jobs of the intake that are among the holders by now. `pinned` jobs try only that pool."""
        self._cluster = cluster
        self._kinds = intake.kinds
        self._outcome = Outcome()
        self._quotas = Quotas(cluster)
        self._spared = set(started)
        self._victims_nodes: dict[str, set[str]] = defaultdict(set)
        for holder in cluster.holders:
            if holder.stopping and holder.evicted_for is not None:
                self._victims_nodes[holder.evicted_for].update(slot.node for slot in holder.placement)
        #: Those that no more may be evicted for.
        self._claiming = set(self._victims_nodes)
        self._settled: set[str] = set()
        self._no_room_now: set[tuple[str, Shape]] = set()
        self._nothing_to_keep: set[tuple[str, Shape]] = set()

        batches: dict[str, list[list[Job]]] = defaultdict(list)
        seniors: dict[str, tuple[Job, list[str]]] = {}
        for batch, pools in intake.batches(started, pinned):
            queue = batch[0].request.queue
            if queue not in seniors or job_seniority(batch[0]) < job_seniority(seniors[queue][0]):
                seniors[queue] = batch[0], pools
            for pool in pools:
                batches[pool].append(batch)
        self._seniors = _by_seniority(seniors.values())
        self._claimants = _by_seniority(intake.jobs((self._claiming | cluster.claimants).difference(started), pinned))
        self._pools = {
            name: PoolState(cluster, name, idle, batches[name]) for name, idle in intake.idle.items() if name in batches
        }

    def run(self) -> Outcome:
        """`serve_claimants` comes first."""
        for pool in self._pools.values():
            self._walk(pool)
        return self._outcome

    def serve_claimants(self, first: Collection[str] = ()) -> set[str]:
        """They go before the line, each keeping off the nodes that are being cleared for another if it can.

        Returns those that another one may have left without room.
        """

        def order(claimant: tuple[Job, list[str]]) -> tuple[bool, bool]:
            job_id = claimant[0].request.job_id
            return job_id not in first, job_id in self._claiming

        being_cleared = {node for nodes in self._victims_nodes.values() for node in nodes}
        for job, names in sorted(self._claimants, key=order):
            pools = [self._pools[name] for name in names]
            others = being_cleared - self._victims_nodes.get(job.request.job_id, set())
            tries = ((step, avoid) for avoid in (others, set()) for step in (self._start, self._promise))
            if any(step(job, pool, avoid) is not None for step, avoid in tries for pool in pools):
                self._settled.add(job.request.job_id)
        return {job.request.job_id for job, _ in self._claimants} - self._settled if self._settled else set()

    def _walk(self, pool: PoolState) -> None:
        self._keep_quota_for_other_pools(pool)
        line = PoolLine(pool, frozenset(self._settled), self._cluster.overtaken)
        victims = Victims(self._cluster, pool, self._spared)
        claims = 0
        keepers: Counter[str] = Counter()
        #: Jobs started beyond their queue's share, and whether the queue was still below it before.
        beyond_share: list[tuple[Job, bool]] = []
        while job := line.take():
            job_id, queue = job.request.job_id, job.request.queue
            unused = pool.shares.unused(queue)
            given = self._start(job, pool)
            if given is not None and not given.within(unused):
                beyond_share.append((job, given.begins_within(unused)))
            if given is None:
                given = self._promise(job, pool)
            if given is not None:
                self._settled.add(job_id)
                if job_id in self._claiming or self._outcome.keeps.get(job_id):
                    self._outcome.moved[job_id] = pool.name
            elif claims < CLAIMS_PER_POOL and self._evict_for(job, pool, victims):
                claims += 1
                given = self._promise(job, pool)
            if job_id not in self._outcome.starts and job.shape.need.within(pool.shares.owed(queue)):
                beyond_share = self._mark_turns(beyond_share, job, job.shape.need.within(unused), pool)
            blocked = given is None
            if blocked and keepers[queue] < KEEPERS_PER_QUEUE:
                given = self._keep(job, pool)
                keepers[queue] += any(given)
            line.settle(job, given or NOTHING, blocked=blocked)

    def _keep_quota_for_other_pools(self, pool: PoolState) -> None:
        """Or a queue's later jobs in this pool could use up, time and again, what its first job needs in another."""
        self._quotas.drop_keeps()
        for job, pools in self._seniors:
            job_id, queue = job.request.job_id, job.request.queue
            if pool.name not in pools and job_id not in self._outcome.starts and job_id not in self._outcome.promises:
                self._quotas.keep(queue, job.shape.need)
                self._outcome.keeps.setdefault(job_id, set())

    def _start(self, job: Job, pool: PoolState, avoid: Collection[str] = ()) -> Amount | None:
        request, shape = job
        limit = self._quotas.now(request.queue)
        if (pool.name, shape) in self._no_room_now or not shape.need.within(limit):
            return None
        if shape.fewest < shape.replicas and pool.shares.others_are_owed(request.queue):
            # Replicas that it can do without would only get the whole job reclaimed.
            limit = limit.capped(pool.shares.unused(request.queue))
        placement = place_most(shape, pool.free, limit, spread=request.spread, avoid=avoid)
        if placement is None:
            if not avoid:
                self._no_room_now.add((pool.name, shape))
            return None
        amount = held_by(placement)
        pool.start(placement)
        pool.shares.charge(request.queue, amount)
        self._quotas.start(request.queue, amount)
        self._outcome.starts[request.job_id] = placement
        return amount

    def _promise(self, job: Job, pool: PoolState, avoid: Collection[str] = ()) -> Amount | None:
        request, shape = job
        if not shape.need.within(self._quotas.soon(request.queue)):
            return None
        placement = place(shape.core, pool.soon, avoid=avoid)
        if placement is None:
            return None
        pool.promise(placement)
        pool.shares.charge(request.queue, shape.need)
        self._quotas.promise(request.queue, shape.need)
        self._outcome.promises[request.job_id] = placement
        return shape.need

    def _evict_for(self, job: Job, pool: PoolState, victims: Victims) -> bool:
        request = job.request
        if request.job_id in self._claiming:
            return False
        chosen = victims.choose(job, self._kinds[pool.name][job.shape], self._quotas.soon(request.queue))
        for holder in chosen:
            victim = holder.request
            for other in self._pools.values():
                other.evict(holder)
            self._quotas.evict(victim.queue, held_by(holder.placement))
            self._claiming.add(request.job_id)
            self._outcome.evictions.append(Eviction(victim.job_id, request.job_id, victim.queue != request.queue))
        return bool(chosen)

    def _keep(self, job: Job, pool: PoolState) -> Amount:
        request, shape = job
        if request.job_id in self._outcome.promises:
            return NOTHING
        under_quota = shape.need.within(self._quotas.soon(request.queue))
        self._quotas.keep(request.queue, shape.need)
        nodes = self._outcome.keeps[request.job_id] = self._outcome.keeps.pop(request.job_id, set())
        if not under_quota or (pool.name, shape) in self._nothing_to_keep:
            return NOTHING
        keep = keep_nodes(shape.core, pool.soon, pool.idle, self._kinds[pool.name][shape])
        if not keep.rooms:
            self._nothing_to_keep.add((pool.name, shape))
        nodes.update(keep.rooms)
        pool.lower(keep.rooms.items())
        pool.shares.charge(request.queue, keep.amount)
        return keep.amount

    def _mark_turns(
        self, beyond_share: list[tuple[Job, bool]], passed_over: Job, could_reclaim: bool, pool: PoolState
    ) -> list[tuple[Job, bool]]:
        """Marks the starts that were chosen over this job, so that its queue does not undo them. Returns the rest."""
        rest = []
        kinds, starts = self._kinds[pool.name][passed_over.shape], self._outcome.starts
        for job, was_below in beyond_share:
            placement = starts[job.request.job_id]
            rivals = job.request.queue != passed_over.request.queue and pool.idle.kind_of[placement[0].node] in kinds
            if rivals and (could_reclaim or was_below):
                starts[job.request.job_id] = tuple(replace(slot, by_turn=True) for slot in placement)
            else:
                rest.append((job, was_below))
        return rest
