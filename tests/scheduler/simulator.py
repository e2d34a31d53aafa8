"""A controller in miniature. It checks every pass against sums of its own."""

from collections import Counter
from dataclasses import replace

from trainshed.scheduler.fairness import accrue
from trainshed.scheduler.memory import remember
from trainshed.scheduler.model import Holder
from trainshed.scheduler.schedule import schedule


class Simulator:
    def __init__(self, cluster, tick_seconds=60):
        self.cluster = cluster
        self.tick_seconds = tick_seconds
        self.now = 0
        self.waiting = {}
        self.holders = {holder.request.job_id: holder for holder in cluster.holders}
        self.started_at = {}
        self.finished = set()
        self.evictions = []
        self.gpu_ticks = Counter()
        self._ticks = {}
        self._grace_ticks = {}
        self._leaves_at = {}

    def submit(self, request, ticks=10**6, grace_ticks=1):
        self.waiting[request.job_id] = request
        self._ticks[request.job_id] = ticks
        self._grace_ticks[request.job_id] = grace_ticks

    def run(self, ticks):
        for _ in range(ticks):
            self.tick()

    def tick(self):
        """Makes a pass, lets time go by, and returns what the pass saw and decided."""
        before = replace(self.cluster, holders=tuple(self.holders.values()))
        waiting = dict(self.waiting)
        decisions = schedule(before, list(waiting.values()))
        for start in decisions.starts:
            request = self.waiting.pop(start.job_id)
            check_gang(before, request, start.placement)
            self.holders[start.job_id] = Holder(request, start.placement)
            self.started_at.setdefault(start.job_id, self.now)
            self._leaves_at[start.job_id] = self.now + self._ticks[start.job_id]
        for eviction in decisions.evictions:
            victim = self.holders[eviction.job_id]
            assert victim in before.holders and not victim.stopping
            assert eviction.claimant in self.waiting
            assert not any(holder.evicted_for == eviction.claimant for holder in before.holders)
            self.holders[eviction.job_id] = replace(victim, stopping=True, evicted_for=eviction.claimant)
            self._leaves_at[eviction.job_id] = self.now + self._grace_ticks.get(eviction.job_id, 1)
        self.evictions += decisions.evictions
        after = replace(before, holders=tuple(self.holders.values()))
        if decisions.starts:
            check_capacity(after)
            check_quotas(after)
        self.cluster = replace(remember(after, [*waiting.values()], decisions), served=accrue(after, self.tick_seconds))
        self._advance()
        return before, waiting, decisions

    def _advance(self):
        self.now += 1
        for job_id, holder in list(self.holders.items()):
            self.gpu_ticks[holder.request.queue] += sum(len(slot.gpus) for slot in holder.placement)
            if self._leaves_at.get(job_id) != self.now:
                self.holders[job_id] = replace(holder, run_seconds=holder.run_seconds + self.tick_seconds)
                continue
            del self.holders[job_id]
            if holder.evicted_for:
                self.waiting[job_id] = holder.request
                self._ticks.setdefault(job_id, 10**6)
            else:
                self.finished.add(job_id)


def check_gang(cluster, request, placement):
    ranks = [(demand, index) for demand in request.gang for index in range(demand.replicas)]
    assert (request.min_available or len(ranks)) <= len(placement) <= len(ranks)
    nodes = {node.name: node for node in cluster.nodes}
    for (demand, index), slot in zip(ranks, placement, strict=False):
        assert (slot.role, slot.index, slot.millicpus) == (demand.role, index, demand.millicpus)
        assert (slot.memory_bytes, len(set(slot.gpus))) == (demand.memory_bytes, demand.gpus)
        node = nodes[slot.node]
        assert node.scenario == "training" and not node.cordoned
        assert set(slot.gpus) <= set(node.gpus) - node.busy_gpus - node.reserved_gpus
        assert (demand.accelerator or "") in node.accelerator
    ((pool, _),) = {(nodes[slot.node].pool, nodes[slot.node].accelerator) for slot in placement}
    assert request.pool in (None, pool) and cluster.queues[request.queue].pool in (None, pool)
    assert request.tenant in (cluster.pools[pool].tenants or {request.tenant})


def check_capacity(cluster):
    for node in cluster.nodes:
        slots = [slot for holder in cluster.holders for slot in holder.placement if slot.node == node.name]
        assert sum(slot.millicpus for slot in slots) <= node.millicpus
        assert sum(slot.memory_bytes or 0 for slot in slots) <= node.memory_bytes
        for card in node.gpus:
            assert sum(slot.gpu_compute_percent for slot in slots if card in slot.gpus) <= 100
            assert sum(slot.gpu_memory_percent for slot in slots if card in slot.gpus) <= 100


def check_quotas(cluster):
    for name, queue in cluster.queues.items():
        slots = [slot for holder in cluster.holders if holder.request.queue == name for slot in holder.placement]
        if queue.max_gpus is not None:
            assert sum(len(slot.gpus) * slot.gpu_compute_percent for slot in slots) <= queue.max_gpus * 100
        if queue.max_millicpus is not None:
            assert sum(slot.millicpus for slot in slots) <= queue.max_millicpus
        if queue.max_memory_bytes is not None:
            assert sum(slot.memory_bytes or 0 for slot in slots) <= queue.max_memory_bytes
