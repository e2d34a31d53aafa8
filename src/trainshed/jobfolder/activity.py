"""Cheap looks at what a replica has reported lately."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from trainshed.agent.records import ReplicaFiles
from trainshed.jobfolder.layout import read_end, size_of
from trainshed.jobfolder.log_parts import list_parts
from trainshed.jobfolder.metrics import parse_line, whole_step

_END_BYTES = 2**16
_NON_FINITE = re.compile(rb"nan|inf", re.IGNORECASE)
_TRAINING_LOSS = re.compile(r"((train(ing)?|total|lm|batch|avg)[-_/ ])*loss([-_/ ](train|step|epoch))*", re.IGNORECASE)


@dataclass(frozen=True)
class Divergence:
    """The loss is not finite in the last report, and has not been since `step`."""

    value: float
    step: int
    #: False if the end of the file, which is all that is read, holds no finite loss.
    is_first: bool


def reported_bytes(files: ReplicaFiles) -> int:
    """It grows with each line of output and each metric, and with nothing that the platform writes by itself."""
    return list_parts(files.model_log)[-1].end + size_of(files.metrics) + size_of(files.found_points)


def read_divergence(files: ReplicaFiles) -> Divergence | None:
    for path in (files.metrics, files.found_points):
        if not _NON_FINITE.search(end := read_end(path, _END_BYTES)):
            continue
        losses = list(_losses(end.splitlines()))
        if losses and not math.isfinite(losses[-1][1]):
            finite = [index for index, (_, value) in enumerate(losses) if math.isfinite(value)]
            step = losses[finite[-1] + 1 if finite else 0][0]
            return Divergence(losses[-1][1], step, is_first=bool(finite) or len(end) < _END_BYTES)
    return None


def _losses(lines: list[bytes]) -> Iterator[tuple[int, float]]:
    for line in lines:
        try:
            step, values = _point(line)
            found = [float(value) for name, value in values.items() if _TRAINING_LOSS.fullmatch(name[:100])]
        except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
            continue
        if found and (whole := whole_step(step)) is not None:
            yield whole, found[0]


def _point(line: bytes) -> tuple[object, dict[str, Any]]:
    if line.startswith(b"["):
        _, _, step, values, run = json.loads(line)
        return step, {} if re.search("val|test", run) else values
    _, report = parse_line(line) or (0, {})
    return report["step"], report
