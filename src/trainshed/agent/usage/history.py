"""A replica's file of usage samples, which stays small however long the job runs.

After its header, each line is a JSON object with the sample's `time`, the `seconds` before that which it covers, and
its values. Those that end in `_bytes` are peaks, and the others are means.
"""

import contextlib
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from pathlib import Path

Sample = dict[str, float]

_HEADER = '["trainshed-usage", 1]\n'
_MAX_SAMPLES = 2000
#: At that many, the older ones are merged into at most so many, and the newest are kept as they are.
_MERGED_SAMPLES = 1000
_RECENT_SAMPLES = 500


class History:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._count = 0

    def add(self, sample: Sample) -> None:
        with contextlib.suppress(OSError):
            with open(self._path, "a") as file:
                file.write(("" if file.tell() else _HEADER) + json.dumps(sample) + "\n")
            self._count += 1
            if self._count >= _MAX_SAMPLES:
                self._shrink()

    def _shrink(self) -> None:
        samples = list(parse(self._path.read_bytes()))
        samples[:-_RECENT_SAMPLES] = merge(samples[:-_RECENT_SAMPLES], _MERGED_SAMPLES)
        draft = self._path.with_suffix(".draft")
        draft.write_text(_HEADER + "".join(json.dumps(sample) + "\n" for sample in samples))
        os.replace(draft, self._path)
        self._count = len(samples)


def parse(content: bytes) -> Iterator[Sample]:
    for line in content.splitlines() if content.startswith(_HEADER.encode()) else ():
        with contextlib.suppress(ValueError, RecursionError):  # it is being written, or the disk was full
            if _is_sample(sample := json.loads(line)):
                yield sample


def _is_sample(found: object) -> bool:
    """A pod can write anything there."""
    if not isinstance(found, dict) or not {"time", "cpus", "memory_bytes"} <= found.keys():
        return False
    are_numbers = all(isinstance(value, int | float) and 0 <= value < 2**62 for value in found.values())
    return are_numbers and found.get("seconds", 0) > 0


def merge(samples: Sequence[Sample], max_samples: int) -> list[Sample]:
    """Into stretches of about equal length."""
    if len(samples) <= max_samples:
        return list(samples)
    # By their lengths, not their times: the clock may have been set back.
    ends = list(itertools.accumulate(sample["seconds"] for sample in samples))
    width = ends[-1] / max_samples
    groups = itertools.groupby(
        zip(ends, samples, strict=True), lambda pair: (pair[0] - pair[1]["seconds"] / 2) // width
    )
    return [_as_one([sample for _, sample in group]) for _, group in groups]


def _as_one(samples: list[Sample]) -> Sample:
    merged = {}
    for name in dict.fromkeys(name for sample in samples for name in sample):
        having = [sample for sample in samples if name in sample]
        total = sum(each[name] * each["seconds"] for each in having)
        mean = round(total / sum(each["seconds"] for each in having), 3)
        merged[name] = max(each[name] for each in having) if name.endswith("_bytes") else mean
    return merged | {"time": samples[-1]["time"], "seconds": round(sum(each["seconds"] for each in samples), 3)}
