"""A job's attempts, and the time that was lost to them."""

from datetime import datetime

from trainshed.spec.replies import OpenEndReason, Reply


class Attempt(Reply):
    number: int
    nodes: list[str]
    queued_at: datetime
    started_at: datetime | None
    """When its command started. Null if that has not happened."""
    ended_at: datetime | None
    run_seconds: float
    end_reason: OpenEndReason | None
    cause: str | None
    """The code of its diagnosis, as `job explain` gives it."""
    message: str | None
    """Why it ended, in a sentence."""
    exit_code: int | None
    failed_replica: str | None
    resumed_from_step: int | None
    last_step: int | None
    discarded_seconds: float | None
    """Its running time after the last step that a later attempt built on. Null until one shows which that is."""


class Attempts(Reply):
    items: list[Attempt]
    """Oldest first."""
    discarded_seconds: float
    waited_seconds: float
    """From being queued again until running again: back-offs, the queue and starting. Time spent stopped is not."""
    lost_seconds: float
    """The sum of those two."""
