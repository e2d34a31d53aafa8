"""Why a job waits. It is worked out when someone asks, by running the scheduler."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import NamedTuple

from trainshed.scheduler.access import pools_for, takes_jobs
from trainshed.scheduler.advice import Adviser
from trainshed.scheduler.amounts import NOTHING, UNLIMITED, Amount, held_by, quota_of, total
from trainshed.scheduler.backlog import Backlog
from trainshed.scheduler.ledger import Kind, Ledger
from trainshed.scheduler.line import QueueLine
from trainshed.scheduler.model import TRAINING, Cluster, Holder, Node, Request
from trainshed.scheduler.refusal import refusal
from trainshed.scheduler.room import without_outside_use
from trainshed.scheduler.schedule import after_starts, decide
from trainshed.scheduler.shape import Shape
from trainshed.scheduler.shortage import fits_now, least_shortage, may_see, who_holds
from trainshed.scheduler.verdicts import node_verdicts, verdicts_on, visible_nodes, withheld_cards
from trainshed.spec.explanation import Explanation, NodeScore
from trainshed.spec.fields import Priority
from trainshed.spec.units import count

__all__ = ["explain", "node_verdicts"]

_NAMED = 10


class _Finding(NamedTuple):
    cause: str
    summary: str
    evidence: Sequence[str] = ()


def explain(
    cluster: Cluster,
    waiting: Sequence[Request],
    job_id: str,
    *,
    viewer_tenant: str | None,
    max_priority: Priority = Priority.HIGH,
) -> Explanation:
    """`job_id` must be among `waiting`. A viewer of None is an administrator, who sees everything."""
    backlog = Backlog(waiting)
    request = backlog.jobs[job_id].request
    inquiry = _Inquiry(cluster, backlog, request, viewer_tenant)
    finding = inquiry.finding()
    on_its_way = finding.cause in ("starting", "preempting", "awaiting_stops")
    verdicts = verdicts_on(inquiry.cluster, request, visible_nodes(cluster, viewer_tenant))
    return Explanation(
        cause=finding.cause,
        summary=finding.summary,
        evidence=[*finding.evidence, *([] if on_its_way else inquiry.withheld())],
        advice=[] if on_its_way else Adviser(cluster, backlog, request).advice(viewer_tenant, max_priority),
        place_in_line=_place_in_line(cluster, backlog, request),
        nodes=[NodeScore(node=verdict.node, score=verdict.score, reason=verdict.reason) for verdict in verdicts],
    )


def _place_in_line(cluster: Cluster, waiting: Backlog, request: Request) -> int:
    """Supposing that each job ahead of it starts in its turn."""
    queued = [batch for likeness, batch in waiting.batches.items() if likeness.queue == request.queue]
    running = [holder for holder in cluster.holders if holder.request.queue == request.queue and not holder.stopping]
    pools = pools_for(cluster, request)
    capacity = Ledger(node for node in cluster.nodes if takes_jobs(node) and node.pool in pools).total()
    line = QueueLine(queued, running, capacity, cluster.overtaken)
    place = 1
    while (job := line.first()) and job.request.job_id != request.job_id:
        line.advance(job.shape.need)
        place += 1
    return place


class _Inquiry:
    def __init__(self, cluster: Cluster, waiting: Backlog, request: Request, viewer: str | None) -> None:
        self._request = request
        self._shape = Shape.of(request)
        self._viewer = viewer
        self._waiting = waiting.jobs
        self._outcome = decide(cluster, waiting)
        others = {job_id: placement for job_id, placement in self._outcome.starts.items() if job_id != request.job_id}
        #: With the other jobs that the next pass starts already running.
        self.cluster = after_starts(cluster, waiting, others)
        pools = pools_for(cluster, request)
        #: Those of the right pool and kind, whether or not they take jobs just now.
        self._nodes = [node for node in cluster.nodes if node.pool in pools and Kind.of(node).suits(self._shape.core)]
        self._open = [node for node in self._nodes if takes_jobs(node)]

    def finding(self) -> _Finding:
        if self._request.job_id in self._outcome.starts:
            return _Finding("starting", "There is room for it, and it is about to start.")
        if refused := refusal(self.cluster, self._request):
            summary = f"It cannot start, because of a change since it was submitted. {refused.message}"
            return _Finding(refused.cause, summary)
        return self._stops() or self._outside(ever=True) or self._quota() or self._resources() or self._behind()

    def withheld(self) -> list[str]:
        """What is kept from all jobs on the nodes that would suit this one."""
        visible = {node.name for node in visible_nodes(self.cluster, self._viewer)}
        lines = []
        for node in self._nodes:
            if node.name not in visible:
                continue
            if node.scenario != TRAINING:
                lines.append(f"Node '{node.name}' is marked for {node.scenario}, not for training.")
            elif node.cordoned:
                lines.append(f"Node '{node.name}' is {node.trouble or 'cordoned'}.")
            elif self._shape.need.gpu_percent:
                lines += (f"On node '{node.name}', {cards}." for cards in withheld_cards(node))
        return _capped(lines)

    def _stops(self) -> _Finding | None:
        job_id, promised = self._request.job_id, self._outcome.promises.get(self._request.job_id)
        if promised is None:
            return None
        chosen = {eviction.job_id for eviction in self._outcome.evictions if eviction.claimant == job_id}
        holders = self.cluster.holders
        if victims := [holder for holder in holders if holder.evicted_for == job_id or holder.request.job_id in chosen]:
            summary = "It starts as soon as the jobs that are being evicted for it have stopped."
            return _Finding("preempting", summary, self._who_holds(victims, self._shape.need))
        nodes, evicted = {slot.node for slot in promised}, {eviction.job_id for eviction in self._outcome.evictions}
        leaving = [holder for holder in holders if holder.stopping or holder.request.job_id in evicted]
        in_the_way = _on(leaving, nodes) or [h for h in leaving if h.request.queue == self._request.queue]
        summary = "It starts as soon as jobs that are already stopping have gone."
        return _Finding("awaiting_stops", summary, self._who_holds(in_the_way, self._shape.need))

    def _outside(self, *, ever: bool) -> _Finding | None:
        """Whether it would fit but for something that no job of the platform holds: ever, or right now."""
        cluster = replace(self.cluster, holders=()) if ever else self.cluster

        def fits(nodes: Iterable[Node]) -> bool:
            return fits_now(cluster, self._shape.core, list(nodes))

        if fits(self._open):
            return None
        if fits(replace(node, busy_gpus=frozenset()) for node in self._open):
            return _Finding("gpu_used_outside", "It needs a GPU that a process outside the platform is using.")
        if fits(map(without_outside_use, self._open)):
            return _Finding("used_outside", "It needs CPUs or memory that other workloads of the cluster hold.")
        if ever or fits(node for node in self._nodes if node.scenario == TRAINING):
            return _Finding("node_cordoned", f"It needs a node that is {self._closure()}.")
        if fits(replace(node, reserved_gpus=frozenset()) for node in self._open):
            return _Finding("gpu_reserved", "It needs a GPU that is reserved for other uses.")
        return None

    def _closure(self) -> str:
        return " or ".join(sorted({node.trouble or "cordoned" for node in self._nodes if node.cordoned})) or "cordoned"

    def _quota(self) -> _Finding | None:
        name = self._request.queue
        quota = quota_of(self.cluster.queues[name])
        holders = [holder for holder in self.cluster.holders if holder.request.queue == name]
        used = total(held_by(holder.placement) for holder in holders)
        missing = self._shape.need.beyond(quota.minus(used))
        if not any(missing):
            return None
        summary = (
            f"The quota of queue '{name}' is short of {missing.describe()}: it allows {_only(quota, missing)}, "
            f"its jobs hold {_only(used, missing)} and this one needs {_only(self._shape.need, missing)}."
        )
        return _Finding("quota_in_use", summary, self._who_holds(holders, missing))

    def _resources(self) -> _Finding | None:
        if fits_now(self.cluster, self._shape.core, self._open):
            return None
        shortage = least_shortage(self.cluster, self._shape.core, self._open)
        if shortage is None:
            return None
        need, missing = self._shape.need, shortage.missing
        if not any(missing):
            missing = need
        free = _only(shortage.free, missing)
        summary = f"It is short of {missing.describe()}: it needs {_only(need, missing)}, with {free} free"
        summary += ", but not in pieces large enough." if need.within(shortage.free) else "."
        evidence = self._who_holds(_on(self.cluster.holders, shortage.nodes), missing)
        if outside := self._outside(ever=False):
            summary += f" It would start now but for this: {outside.summary.removeprefix('It needs ')}"
            return _Finding(outside.cause, summary, evidence)
        return _Finding("resources_in_use", summary, evidence)

    def _behind(self) -> _Finding:
        request, outcome = self._request, self._outcome
        nodes = {node.name for node in self._open}
        has_quota = min(quota_of(self.cluster.queues[request.queue])) < UNLIMITED
        claims = {job_id: {slot.node for slot in placement} for job_id, placement in outcome.promises.items()}
        for job_id, kept in outcome.keeps.items():
            if job_id == request.job_id:
                break
            claims.setdefault(job_id, kept)
        ahead = [
            self._waiting[job_id].request
            for job_id, kept in claims.items()
            if kept & nodes or (has_quota and self._waiting[job_id].request.queue == request.queue)
        ]
        evidence = _capped(
            [
                f"Job {other.job_id} of {other.user} is ahead and needs {Shape.of(other).need.describe()}."
                for other in ahead
                if may_see(self._viewer, other)
            ]
        )
        if not all(may_see(self._viewer, other) for other in ahead):
            evidence.append("Resources are kept for other tenants.")
        summary = "What is free is kept for a job ahead of it, which smaller jobs would otherwise keep from starting."
        return _Finding("kept_for_job_ahead", summary, evidence)

    def _who_holds(self, holders: Iterable[Holder], short: Amount) -> list[str]:
        return who_holds(holders, short, self._viewer)


def _on(holders: Iterable[Holder], nodes: frozenset[str] | set[str]) -> list[Holder]:
    return [holder for holder in holders if any(slot.node in nodes for slot in holder.placement)]


def _only(amount: Amount, mask: Amount) -> str:
    """Describes the parts of `amount` that are in `mask`."""
    masked = Amount(*(part if wanted else 0 for part, wanted in zip(amount, mask, strict=True)))
    return "none" if masked == NOTHING else masked.describe()


def _capped(lines: list[str]) -> list[str]:
    return (
        lines if len(lines) <= _NAMED else [*lines[:_NAMED], f"And {count(len(lines) - _NAMED, 'other')} like these."]
    )
