"""The two ways in which a running job reports: its log, and its metrics file."""

import json
import os
import sys
from collections.abc import Mapping

_LARGE_FILE_BYTES = 8 * 2**20


def say(line: str) -> None:
    """Print to the job's log, even while `sys.stdout` is turned aside to hold a library's chatter."""
    print(line, file=sys.__stdout__, flush=True)


def sentence(error: BaseException) -> str:
    """A library's complaint, to be quoted inside one of ours."""
    return str(error).rstrip(".")


def record_metrics(point: Mapping[str, float]) -> None:
    """Append one point. Non-finite values are written as Python's `json` does: NaN, Infinity, -Infinity."""
    if path := os.environ.get("TRAINSHED_METRICS_FILE"):
        with open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(point) + "\n")


class DownloadProgress:
    """A line for each tenth of a large file. ModelScope's client calls it by these names."""

    def __init__(self, filename: str, file_size: int) -> None:
        self._name, self._total, self._done = filename, file_size, 0

    def update(self, more_bytes: int) -> None:
        before, self._done = self._done, self._done + more_bytes
        if self._total >= _LARGE_FILE_BYTES and self._done * 10 // self._total > before * 10 // self._total:
            say(f"Downloading {self._name}: {self._done / self._total:.0%} of {size(self._total)}.")

    def end(self) -> None:
        """The last tenth has been told already."""


def size(number: float) -> str:
    return f"{number / 2**30:.1f} GiB" if number >= 2**30 else f"{number / 2**20:.0f} MiB"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
