"""The two ways in which a running job reports: its log, and its metrics file."""

import json
import os
import sys
from collections.abc import Mapping


def say(line: str) -> None:
    """Print to the job's log, even while `sys.stdout` is turned aside to hold a library's chatter."""
    print(line, file=sys.__stdout__, flush=True)


def record_metrics(point: Mapping[str, float]) -> None:
    """Append one point. Non-finite values are written as Python's `json` does: NaN, Infinity, -Infinity."""
    if path := os.environ.get("TRAINSHED_METRICS_FILE"):
        with open(path, "a", encoding="utf-8") as file:
            file.write(json.dumps(point) + "\n")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
