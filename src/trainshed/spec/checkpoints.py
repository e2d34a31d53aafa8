"""What the server answers about a job's checkpoints."""

from collections.abc import Sequence
from datetime import datetime

from trainshed.spec.errors import InvalidInput
from trainshed.spec.metrics import MetricValue
from trainshed.spec.replies import Reply


class CheckpointInfo(Reply):
    step: int
    is_epoch: bool
    """Its number counts epochs, not steps."""
    name: str
    """Its path in the job's folder. It names the checkpoint where several have one step."""
    path: str | None
    """Null for a remote caller."""
    size_bytes: int
    created_at: datetime
    metrics: dict[str, MetricValue]
    """Validation metrics of that very step, and the others as last reported by then."""
    best: bool
    problem: str | None
    """Why it is not complete."""


class Checkpoints(Reply):
    items: list[CheckpointInfo]
    """The complete ones, by step."""
    incomplete: list[CheckpointInfo]
    """Still being written, or cut off."""
    best_by: str | None
    """The metric that chose the best."""
    warnings: list[str]

    def choose_metrics(self, wanted: Sequence[str] | None = None) -> list[str]:
        """The columns of a table: those wanted, or else all, led by the one that chose the best."""
        names = dict.fromkeys([*filter(None, [self.best_by]), *(name for each in self.items for name in each.metrics)])
        for name in wanted or ():
            if name not in names and self.items:
                message = f"metric: no checkpoint has {name[:100]!r}. They have: {', '.join([*names][:30]) or 'none'}."
                raise InvalidInput(message, field="metric")
        return list(dict.fromkeys(wanted) if wanted else names)
