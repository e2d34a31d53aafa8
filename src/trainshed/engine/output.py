"""The two ways in which a running job reports: its log, and its metrics file."""

import contextlib
import json
import os
import sys
import time
from collections.abc import Mapping

_LARGE_FILE_BYTES = 8 * 2**20
_LONGEST_SILENCE_SECONDS = 20


def say(line: str) -> None:
    """Print to the job's log, even while `sys.stdout` is turned aside to hold a library's chatter."""
    print(line, file=sys.__stdout__, flush=True)


def refuse(cause: str, message: str) -> None:
    """Says why the job ends, in its log and to the platform, which makes it the job's own message."""
    say(message)
    if metrics := os.environ.get("TRAINSHED_METRICS_FILE"):
        word = {"time": time.time(), "rank": "", "cause": cause, "text": message}
        path = os.path.join(os.path.dirname(metrics), "last_words.jsonl")
        with contextlib.suppress(OSError), open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(word) + "\n")


def sentence(error: BaseException) -> str:
    """A library's complaint, to be quoted inside one of ours."""
    return str(error).rstrip(".")


def record_metrics(point: Mapping[str, float]) -> None:
    """Append one point. Non-finite values are written as Python's `json` does: NaN, Infinity, -Infinity."""
    if path := os.environ.get("TRAINSHED_METRICS_FILE"):
        with open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(point) + "\n")


class DownloadProgress:
    """A line for each tenth of a large file. ModelScope's client calls it by these names.

    A slow download says more, or the job would be suspected of hanging. One that has stalled says nothing.
    """

    def __init__(self, filename: str, file_size: int) -> None:
        self._name, self._total, self._done = filename, file_size, 0
        self._told_at = time.monotonic()

    def update(self, more_bytes: int) -> None:
        before, self._done = self._done, self._done + more_bytes
        is_tenth = self._total >= _LARGE_FILE_BYTES and self._done * 10 // self._total > before * 10 // self._total
        if is_tenth or (more_bytes > 0 and time.monotonic() > self._told_at + _LONGEST_SILENCE_SECONDS):
            self._told_at = time.monotonic()
            share = f"{self._done / self._total:.0%} of {size(self._total)}" if self._total else size(self._done)
            say(f"Downloading {self._name}: {share}.")

    def end(self) -> None:
        """The last tenth has been told already."""


def size(number: float) -> str:
    return f"{number / 2**30:.1f} GiB" if number >= 2**30 else f"{number / 2**20:.0f} MiB"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
