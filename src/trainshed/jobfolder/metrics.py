"""Reads the metric points that supervisors recorded: a header, then one `TIME {"step": ...}` line per report."""

import json
from collections import defaultdict
from typing import Any

from pydantic_core import from_json

from trainshed.agent.metrics.points import MAX_NAME_CHARACTERS, MAX_SERIES, MAX_STEP, Source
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
        elif len(name) > MAX_NAME_CHARACTERS:
            recorded.complain(f"line {recorded.lines} has a name of over {MAX_NAME_CHARACTERS} characters, the limit")
        elif key not in recorded.series and len(recorded.series) >= MAX_SERIES:
            recorded.complain(f"line {recorded.lines} adds {name[:50]!r} beyond the limit of {MAX_SERIES} series")
        else:
            (recorded.series.get(key) or recorded.series.setdefault(key, Points())).append(step, value, time)


def add_plain_reports(recorded: Recorded, block: bytes) -> bool:
    """Does what `add_reported` would for each line, if all hold only a step and numbers. Otherwise it does nothing."""
    if (parsed := _parse_block(block)) is None:
        return False
    times, reports = parsed
    steps = [report.pop("step", None) for report in reports]
    if set(map(type, steps)) != {int} or max(map(abs, steps)) > MAX_STEP:
        return False
    rows_of: defaultdict[str, list[int]] = defaultdict(list)
    for row, report in enumerate(reports):
        for name in report:
            rows_of[name].append(row)
    rows_of.pop("total_steps", None)
    if any(len(name) > MAX_NAME_CHARACTERS for name in rows_of):
        return False
    added = {}
    for name, rows in rows_of.items():
        columns = [steps[row] for row in rows], [reports[row][name] for row in rows], [times[row] for row in rows]
        try:
            added[Source.FILE, "", name] = Points(*columns)
        except (TypeError, OverflowError):
            return False
    if len(recorded.series) + sum(key not in recorded.series for key in added) > MAX_SERIES:
        return False
    for key, points in added.items():
        (recorded.series.get(key) or recorded.series.setdefault(key, Points())).extend(points)
    return True


def _parse_block(block: bytes) -> tuple[list[Any], list[Any]] | None:
    """Times and reports, parsed as one JSON array. The counts prove that each line holds one of each and no more."""
    lines = block.count(b"\n")
    if not lines == block.count(b"{") == block.count(b" {") == block.count(b"}\n"):
        return None
    try:
        items = from_json(b"[%b]" % block[:-1].replace(b" {", b",{").replace(b"\n", b"\n,"), cache_strings="keys")
    except ValueError:
        return None
    times, reports = items[::2], items[1::2]
    is_regular = len(items) == 2 * lines and set(map(type, times)) == {float} and set(map(type, reports)) == {dict}
    return (times, reports) if is_regular else None


def load_json(text: bytes) -> Any:
    """As `json.loads`, which is several times slower but also takes a byte order mark or half a surrogate pair."""
    try:
        return from_json(text, cache_strings="keys")
    except ValueError:
        return json.loads(text)


def parse_line(line: bytes) -> tuple[float, dict[str, Any]] | None:
    stamp, _, text = line.partition(b" ")
    try:
        time, report = float(stamp), load_json(text)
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
