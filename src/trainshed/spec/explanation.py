"""Why a job waits, or how it was placed and how it ended."""

from pydantic import Field

from trainshed.spec.replies import Reply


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
