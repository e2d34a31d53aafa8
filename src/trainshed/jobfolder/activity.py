"""Cheap looks at what a replica has reported lately."""

import json
import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import Any

from trainshed.agent.beneath import open_beneath
from trainshed.agent.records import ReplicaFiles
from trainshed.agent.shipped.whole_checkpoints import Contents, holds_weights, list_files
from trainshed.jobfolder.checkpoints import find_checkpoints
from trainshed.jobfolder.layout import JobFolder, read_end, size_of
from trainshed.jobfolder.log_parts import list_parts
from trainshed.jobfolder.metrics import parse_line, whole_step
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import TrainingSpec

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


def reported_bytes(files: ReplicaFiles, *, with_output: bool) -> int:
    """It grows with each line of output and each metric, and with nothing that the platform writes by itself."""
    output_bytes = list_parts(files.model_log)[-1].end if with_output else 0
    return output_bytes + size_of(files.metrics) + size_of(files.found_points)


def saving_times(folder: JobFolder, spec: JobSpec) -> list[float]:
    """When checkpoints were written, the unfinished too, and such as last.pt that have no step. It reads many files."""
    times = [each.written_at for each in find_checkpoints(folder, spec)]
    named = folder.named_outputs(spec.outputs).values() if isinstance(spec, TrainingSpec) else ()
    for root in (folder.output, *named, folder.work):
        with suppress(OSError), ExitStack() as stack:
            stack.callback(os.close, opened := open_beneath(str(folder.path), folder.relative(root), is_folder=True))
            files = list_files(opened).items()
            times += [status.st_mtime for name, status in files if holds_weights("", Contents(opened, {name: status}))]
    return times


def read_divergence(files: ReplicaFiles) -> Divergence | None:
    for path in (files.metrics, files.found_points):
        if not _NON_FINITE.search(end := read_end(path, _END_BYTES)):
            continue
        losses = list(_losses(end.splitlines()))
        if losses and not math.isfinite(losses[-1][1]):
            finite = [index for index, (_, value) in enumerate(losses) if math.isfinite(value)]
            step, value = losses[finite[-1] + 1 if finite else 0]
            return Divergence(value, step, is_first=bool(finite) or len(end) < _END_BYTES)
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
