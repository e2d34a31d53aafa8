"""What one pass leaves for the next, besides the queues' recent use."""

from collections.abc import Sequence
from dataclasses import replace

from trainshed.scheduler.line import seniority
from trainshed.scheduler.model import Cluster, Decisions, Request
from trainshed.scheduler.shape import Shape


def remember(cluster: Cluster, waiting: Sequence[Request], decisions: Decisions) -> Cluster:
    """The cluster with its `claimants` and `overtaken` brought up to date."""
    started_ids = {start.job_id for start in decisions.starts}
    left = {request.job_id: request for request in waiting if request.job_id not in started_ids}
    claimants = cluster.claimants.union(eviction.claimant for eviction in decisions.evictions)
    overtaken = {job_id: times for job_id, times in cluster.overtaken.items() if job_id in left}
    started = [request for request in waiting if request.job_id in started_ids]

    # Only each user's first job counts, or a long backlog would in the end go before those who hold less.
    firsts: dict[tuple[str, str], Request] = {}
    for request in sorted(left.values(), key=seniority) if started else ():
        firsts.setdefault((request.queue, request.user), request)
    for request in firsts.values():
        if times := sum(_slipped_past(other, request) for other in started):
            overtaken[request.job_id] = overtaken.get(request.job_id, 0) + times
    return replace(cluster, claimants=claimants.intersection(left), overtaken=overtaken)


def _slipped_past(started: Request, waiting: Request) -> bool:
    is_later_equal = (started.queue, started.priority) == (
        waiting.queue,
        waiting.priority,
    ) and started.serial > waiting.serial
    return is_later_equal and not Shape.of(started).covers(Shape.of(waiting))
