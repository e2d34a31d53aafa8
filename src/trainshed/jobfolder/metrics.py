"""Reads the metric points that supervisors recorded: a header, then one `TIME {"step": ...}` line per report."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from trainshed.agent.metrics.points import MAX_SERIES, MAX_STEP
from trainshed.agent.records import METRICS_HEADER
from trainshed.jobfolder.layout import open_plain_file

_MAX_WARNINGS = 20
_NON_FINITE = {"nan", "inf", "-inf", "infinity", "-infinity"}


@dataclass
class Points:
    steps: list[int] = field(default_factory=list)
    values: list[float] = field(default_factory=list)
    times: list[float] = field(default_factory=list)


@dataclass
class Recorded:
    """One replica's series by name, and what could not be used."""

    series: dict[str, Points] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    problem_count: int = 0

    def complain(self, line: int, problem: str) -> None:
        self.problem_count += 1
        if len(self.problems) < _MAX_WARNINGS:
            self.problems.append(f"line {line} {problem}")


def read_points(path: Path) -> Recorded:
    recorded = Recorded()
    if (file := open_plain_file(path)) is None:
        return recorded
    with file:
        if file.readline() != METRICS_HEADER:
            return recorded
        for number, line in enumerate(file, start=1):
            if line.endswith(b"\n") and line.partition(b" ")[2].strip():
                _add_line(recorded, number, line)
    return recorded


def _add_line(recorded: Recorded, number: int, line: bytes) -> None:
    if (parsed := parse_line(line)) is None:
        recorded.complain(number, "is not a JSON object")
        return
    time, report = parsed
    if (step := whole_step(report.pop("step", None))) is None:
        recorded.complain(number, 'has no whole number as its "step"')
        return
    report.pop("total_steps", None)
    for key, given in report.items():
        name = key.encode(errors="replace").decode()
        if (value := _value(given)) is None:
            recorded.complain(number, f"gives {name[:50]!r} something other than a number")
        elif name not in recorded.series and len(recorded.series) >= MAX_SERIES:
            recorded.complain(number, f"adds {name[:50]!r} beyond the limit of {MAX_SERIES} series")
        else:
            points = recorded.series.get(name) or recorded.series.setdefault(name, Points())
            points.steps.append(step)
            points.values.append(value)
            points.times.append(time)


def parse_line(line: bytes) -> tuple[float, dict[str, Any]] | None:
    stamp, _, text = line.partition(b" ")
    try:
        time, report = float(stamp), json.loads(text)
    except (ValueError, RecursionError):
        return None
    return (time, report) if isinstance(report, dict) else None


def whole_step(given: object) -> int | None:
    is_whole = type(given) is int or (type(given) is float and given.is_integer())
    return int(given) if isinstance(given, int | float) and is_whole and abs(given) <= MAX_STEP else None


def _value(given: object) -> float | None:
    if isinstance(given, int | float) or (isinstance(given, str) and given.lower() in _NON_FINITE):
        try:
            return float(given)
        except OverflowError:
            return None
    return None
