"""Which waiting jobs start now, and where, and which running jobs make way."""

from collections.abc import Collection, Mapping
from dataclasses import replace

from trainshed.scheduler.backlog import Backlog, Waiting
from trainshed.scheduler.intake import Intake
from trainshed.scheduler.model import Cluster, Decisions, Holder, Placement, Start
from trainshed.scheduler.walk import Outcome, Walk


def schedule(cluster: Cluster, waiting: Waiting) -> Decisions:
    """An eviction only begins a stop: its claimant starts in a later pass."""
    outcome = decide(cluster, Backlog.of(waiting))
    starts = tuple(Start(job_id, placement) for job_id, placement in outcome.starts.items())
    return Decisions(starts, tuple(outcome.evictions))


def decide(cluster: Cluster, waiting: Backlog) -> Outcome:
    """The decisions, and what the jobs that go on waiting were promised or keep."""
    if not waiting.jobs:
        return Outcome()
    intake = Intake(cluster, waiting)
    starts: dict[str, Placement] = {}
    pinned: dict[str, str] = {}
    while True:
        outcome = _walk(after_starts(cluster, waiting, starts), intake, starts, pinned)
        starts |= outcome.starts
        if outcome.moved.items() <= pinned.items():
            return replace(outcome, starts=starts)
        # What those jobs kept or evicted in an earlier pool was needless. The starts stand; the rest is decided anew.
        pinned |= outcome.moved


def _walk(cluster: Cluster, intake: Intake, started: Collection[str], pinned: Mapping[str, str]) -> Outcome:
    walk = Walk(cluster, intake, started, pinned)
    if left_out := walk.serve_claimants():
        # One claimant can take what was freed for another, which could not use what was freed for the first.
        other_way = Walk(cluster, intake, started, pinned)
        if len(other_way.serve_claimants(first=left_out)) < len(left_out):
            walk = other_way
    return walk.run()


def after_starts(cluster: Cluster, waiting: Backlog, starts: Mapping[str, Placement]) -> Cluster:
    if not starts:
        return cluster
    started = tuple(Holder(waiting.jobs[job_id].request, placement) for job_id, placement in starts.items())
    return replace(cluster, holders=cluster.holders + started)
