"""Why a job waits, or how it was placed and how it ended."""

from enum import StrEnum
from typing import Annotated

from pydantic import Field

from trainshed.spec.replies import Reply


class Retry(StrEnum):
    """Whether running the same job again can help."""

    MAY_HELP = "may_help"
    #: The job's `retries` are used all the same.
    UNLIKELY = "unlikely"
    #: The fault would only repeat, so the job is not tried again.
    FUTILE = "futile"


OpenRetry = Annotated[Retry | str, Field(union_mode="left_to_right")]


class Diagnosis(Reply):
    """What went wrong in one attempt. It is stored with the attempt, and so outlives the logs."""

    cause: str
    """A stable code."""
    summary: str
    evidence: list[str]
    advice: list[str]
    retry: OpenRetry | None = None
    """Null where nothing failed."""


class NodeScore(Reply):
    node: str
    score: float | None
    """From 0 to 100, higher being preferred. Null if the node cannot take the job."""
    reason: str | None
    """Why it cannot."""


class Explanation(Reply):
    cause: str
    """A stable code."""
    summary: str
    evidence: list[str]
    advice: list[str]
    """For a waiting job, the changes that would start it now."""
    place_in_line: int | None = None
    """From 1, among the waiting jobs of its queue."""
    nodes: list[NodeScore] = Field(default_factory=list)
    """As they are now for a waiting job, and as they were when it was placed for any other."""
