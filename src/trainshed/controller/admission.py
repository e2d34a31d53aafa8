"""Asks the scheduler, and stores what it decides."""

from collections.abc import Sequence
from dataclasses import replace

from trainshed.backends.protocol import Backend
from trainshed.scheduler.explain import node_verdicts
from trainshed.scheduler.fairness import accrue
from trainshed.scheduler.memory import remember
from trainshed.scheduler.model import Cluster, Holder, Node
from trainshed.scheduler.schedule import schedule
from trainshed.services import attempts
from trainshed.services.attempts import ActiveAttempt
from trainshed.services.cluster import load_cluster, node_settings
from trainshed.services.context import Context
from trainshed.services.health import has_room
from trainshed.services.waiting import WaitingJobs

_FULL_DISK_PAUSE_SECONDS = 1.0


class Admission:
    def __init__(self, ctx: Context, backend: Backend) -> None:
        self._ctx, self._backend = ctx, backend
        self._waiting = WaitingJobs(ctx.db)
        #: Who has held resources since the last round, for the queues' fair shares.
        self._holders: tuple[Holder, ...] = ()
        self._since = ctx.clock()
        #: When a back-off ends, or a full disk is to be looked at again. Nothing rings for either.
        self.next_round_at: float | None = None
        # Evictions that an earlier server began.
        holders = [attempt.holder for attempt in attempts.active_attempts(ctx)]
        ctx.memory.claimants = frozenset(filter(None, (holder.evicted_for for holder in holders)))

    def run_round(self, nodes: Sequence[Node], active: Sequence[ActiveAttempt]) -> list[ActiveAttempt]:
        """Begins evictions, and returns the attempts that are to be started."""
        ctx, now = self._ctx, self._ctx.clock()
        holders = tuple(attempt.holder_at(now) for attempt in active)
        waiting, self.next_round_at = self._waiting.at(now)
        if not waiting.jobs and not holders and not self._holders:
            return []
        with ctx.db.read() as session:
            chosen = node_settings(session)
            cluster = self._with_recent_use(load_cluster(ctx, session, nodes, holders, chosen))
        draining = {name for name, settings in chosen.items() if settings.draining}
        for holder in holders:
            if not holder.stopping and (drained := draining.intersection(slot.node for slot in holder.placement)):
                attempts.evict(ctx, holder.request.job_id, min(drained))

        if not has_room(ctx):
            self.next_round_at = now + _FULL_DISK_PAUSE_SECONDS
            return []
        decisions = schedule(cluster, waiting)
        after = remember(cluster, waiting, decisions)
        ctx.memory.claimants, ctx.memory.overtaken = after.claimants, after.overtaken
        for eviction in decisions.evictions:
            attempts.preempt(ctx, eviction)
        admitted: list[ActiveAttempt] = []
        for start in decisions.starts:
            taken = [attempt.addresses for attempt in (*active, *admitted)]
            addresses = self._backend.addresses(taken, ports=len(start.placement))
            request = waiting.jobs[start.job_id].request
            verdicts = node_verdicts(replace(cluster, holders=self._holders), request)
            if (attempt := attempts.admit(ctx, start, addresses, verdicts, request)) is not None:
                admitted.append(attempt)
                self._holders += (attempt.holder,)
            else:
                self._waiting.doubt(request)
                ctx.wake()  # it was stopped or changed meanwhile, and its place is free for another
        return admitted

    def _with_recent_use(self, cluster: Cluster) -> Cluster:
        now = self._ctx.clock()
        served = accrue(replace(cluster, holders=self._holders), max(now - self._since, 0))
        self._ctx.memory.served = served
        self._holders, self._since = cluster.holders, now
        return replace(cluster, served=served)
