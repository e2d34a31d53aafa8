"""The pause between a fault and its retry."""

from itertools import takewhile

from trainshed.db.jobs import AttemptRow, JobRow
from trainshed.services.lifecycle import FAULTS
from trainshed.settings import Settings

#: An attempt that ran for this long was healthy, so its fault does not continue a series.
_HEALTHY_SECONDS = 600


def backoff_seconds(settings: Settings, job: JobRow) -> float:
    """For a job whose latest retry has just been spent. It doubles with each fault in a series."""
    faults = [attempt for attempt in reversed(job.attempts) if attempt.end_reason in FAULTS][: job.retries_spent]
    doublings = min(len(list(takewhile(_was_short, faults))), len(faults) - 1, 64)
    return float(min(settings.retry_backoff.total_seconds() * 2**doublings, settings.max_retry_backoff.total_seconds()))


def pause_after_rejection(settings: Settings, job: JobRow) -> float:
    """For a job that a cluster did not start. Tried again at once, it would keep its place from every other job."""
    series = list(takewhile(lambda attempt: attempt.started_at is None, reversed(job.attempts)))
    seconds = settings.retry_backoff.total_seconds() * 2 ** min(len(series), 64)
    return float(min(seconds, settings.max_retry_backoff.total_seconds()))


def _was_short(attempt: AttemptRow) -> bool:
    return attempt.started_at is None or (attempt.ended_at or 0) - attempt.started_at < _HEALTHY_SECONDS
