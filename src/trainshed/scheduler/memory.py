"""What one pass leaves for the next, besides the queues' recent use."""

from dataclasses import replace

from trainshed.scheduler.backlog import Backlog, Waiting, job_seniority, without
from trainshed.scheduler.model import Cluster, Decisions
from trainshed.scheduler.shape import Job


def remember(cluster: Cluster, waiting: Waiting, decisions: Decisions) -> Cluster:
    """The cluster with its `claimants` and `overtaken` brought up to date."""
    backlog = Backlog.of(waiting)
    started = {start.job_id: backlog.jobs[start.job_id] for start in decisions.starts}

    def is_left(job_id: str) -> bool:
        return job_id in backlog.jobs and job_id not in started

    claimants = cluster.claimants.union(eviction.claimant for eviction in decisions.evictions)
    overtaken = {job_id: times for job_id, times in cluster.overtaken.items() if is_left(job_id)}

    # Only each user's first job counts, or a long backlog would in the end go before those who hold less.
    firsts: dict[tuple[str, str], Job] = {}
    heads = (next(without(batch, started), None) for batch in backlog.batches.values())
    for job in sorted(filter(None, heads), key=job_seniority) if started else ():
        firsts.setdefault((job.request.queue, job.request.user), job)
    for job in firsts.values():
        if times := sum(_slipped_past(other, job) for other in started.values()):
            overtaken[job.request.job_id] = overtaken.get(job.request.job_id, 0) + times
    return replace(cluster, claimants=frozenset(filter(is_left, claimants)), overtaken=overtaken)


def _slipped_past(started: Job, waiting: Job) -> bool:
    one, other = started.request, waiting.request
    is_later_equal = (one.queue, one.priority) == (other.queue, other.priority) and one.serial > other.serial
    return is_later_equal and not started.shape.covers(waiting.shape)
