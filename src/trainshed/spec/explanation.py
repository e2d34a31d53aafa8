"""Why a job waits, hangs or failed."""

from enum import StrEnum
from typing import Annotated, Any

from pydantic import Field

from trainshed.spec.replies import Reply
from trainshed.spec.stacks import Stacks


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
    retry: OpenRetry

    def stored_for(self, job_id: str) -> dict[str, Any]:
        """With the job's id in place of JOB in the commands that it advises."""
        return self.model_dump(mode="json") | {"advice": [text.replace(" JOB", f" {job_id}") for text in self.advice]}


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
    retry: OpenRetry | None = None
    """Whether running it again can help. Null where nothing went wrong."""
    replica: str | None = None
    """The first to fail; or, in a hang, that of the rank that differs."""
    stacks: Stacks | None = None
    """Of the hang that it is suspected of, of the silence in which it ended, or of an earlier attempt that hung."""
    place_in_line: int | None = None
    """From 1, among the waiting jobs of its queue."""
    nodes: list[NodeScore] = Field(default_factory=list)
    """As they are now for a waiting job, and as they were when it was placed for any other."""
