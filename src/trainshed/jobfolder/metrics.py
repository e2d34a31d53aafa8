"""Reads the metric points that supervisors recorded: a header, then one `TIME {"step": ...}` line per report."""

import json
from typing import Any

from trainshed.agent.metrics.points import MAX_SERIES, MAX_STEP, Source
from trainshed.jobfolder.point_index import Recorded
from trainshed.jobfolder.points import Points

_NON_FINITE = {"nan", "inf", "-inf", "infinity", "-infinity"}


def add_reported(recorded: Recorded, line: bytes) -> None:
    if (parsed := parse_line(line)) is None:
        if line.partition(b" ")[2].strip():
            recorded.complain(f"line {recorded.lines} is not a JSON object")
        return
    time, report = parsed
    if (step := whole_step(report.pop("step", None))) is None:
        recorded.complain(f'line {recorded.lines} has no whole number as its "step"')
        return
    report.pop("total_steps", None)
    for given_name, given in report.items():
        key = Source.FILE, "", (name := given_name.encode(errors="replace").decode())
        if (value := _value(given)) is None:
            recorded.complain(f"line {recorded.lines} gives {name[:50]!r} something other than a number")
        elif key not in recorded.series and len(recorded.series) >= MAX_SERIES:
            recorded.complain(f"line {recorded.lines} adds {name[:50]!r} beyond the limit of {MAX_SERIES} series")
        else:
            (recorded.series.get(key) or recorded.series.setdefault(key, Points())).append(step, value, time)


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
