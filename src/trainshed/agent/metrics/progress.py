"""Keeps the replica's progress file: how far the job is, by what it prints and by its event files."""

import contextlib
import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from trainshed.agent.metrics.points import MAX_STEP, Source
from trainshed.agent.records import FORMAT_VERSION


@dataclass
class Position:
    step: int
    total_steps: int | None
    seconds_left: float | None
    time: float
    #: Where the pace is measured from.
    first_step: int
    first_time: float


def seconds_left(first: tuple[float, int], last: tuple[float, int], total_steps: int | None) -> float | None:
    """At the pace between two reports, each a time and a step."""
    seconds, steps = last[0] - first[0], last[1] - first[1]
    return round(max(total_steps - last[1], 0) * seconds / steps, 1) if total_steps and seconds > 0 < steps else None


class ProgressFile:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._positions: dict[Source, Position] = {}
        self._has_changed = False

    def report(self, source: Source, time: float, step: int, total: int | None, left: float | None = None) -> None:
        """Without `left`, the seconds left follow from the pace so far."""
        if not 0 <= step <= MAX_STEP:
            return
        # Past its total, a count was one of something else.
        total = total if total and step <= total <= MAX_STEP else None
        last = self._positions.get(source)
        if last is None or step < last.first_step or total != last.total_steps:
            first = time, step
        elif step == last.step and left is None:
            return
        else:
            first = last.first_time, last.first_step
        left = seconds_left(first, (time, step), total) if left is None else left
        self._positions[source] = Position(step, total, left, time, first[1], first[0])
        self._has_changed = True

    def flush(self) -> None:
        if self._has_changed:
            # Printed lines before event files, which are written minutes late.
            order = (Source.PATTERN, Source.PRINTED, Source.TRAINER_STATE, Source.TENSORBOARD)
            known = [self._positions[source] for source in order if source in self._positions]
            best = next((position for position in known if position.total_steps), known[0])
            with contextlib.suppress(OSError):
                draft = self._path.with_suffix(".draft")
                draft.write_text(json.dumps({"version": FORMAT_VERSION, **asdict(best)}))
                os.replace(draft, self._path)
                self._has_changed = False
