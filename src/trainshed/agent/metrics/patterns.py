"""The user's own regular expressions, none of which can hold up the supervisor."""

import contextlib
import math
import re
import signal
import warnings
from collections.abc import Iterator, Sequence

from trainshed.agent.metrics.points import MAX_SERIES, PointsFile, Source
from trainshed.agent.metrics.progress import ProgressFile

_MAX_PROCESSOR_SECONDS = 0.1


class _TooSlow(Exception):
    pass


class Patterns:
    """For the main thread, where `re` lets a signal end a match."""

    def __init__(self, patterns: Sequence[str], points: PointsFile, progress: ProgressFile) -> None:
        with warnings.catch_warnings(action="ignore"):
            self._patterns = [re.compile(pattern.encode()) for pattern in patterns]
        self._points, self._progress = points, progress
        self._step: int | None = None
        self._counts: dict[str, int] = {}

    def __bool__(self) -> bool:
        return bool(self._patterns)

    def take(self, time: float, line: str) -> bool:
        """Returns whether a pattern matched."""
        found: dict[str, float] = {}
        for pattern in self._patterns.copy():
            try:
                with _time_limit():
                    matches = [match.groupdict() for match in pattern.finditer(line.encode())]
            except _TooSlow:
                self._patterns.remove(pattern)
                shown = pattern.pattern.decode()[:100]
                self._points.warn(f"the pattern {shown} took too long on one line, and is no longer used. Simplify it")
                continue
            for groups in matches:
                found |= self._numbers(groups)
        if not found:
            return False
        step, total = (_whole(found.pop(name, None)) for name in ("step", "total_steps"))
        if step is not None:
            self._step = step
            self._progress.report(Source.PATTERN, time, step, total)
        for name, value in found.items():
            if self._step is None and (name in self._counts or len(self._counts) <= MAX_SERIES):
                self._counts[name] = self._counts.get(name, 0) + 1
            at = self._counts.get(name, 0) if self._step is None else self._step
            self._points.add(Source.PATTERN, time, at, {name: value})
        return True

    def _numbers(self, groups: dict[str, bytes | None]) -> dict[str, float]:
        if name := groups.pop("name", None):
            groups[name.decode(errors="replace")] = groups.get("value")
        groups.pop("value", None)
        numbers = {}
        for key, text in groups.items():
            try:
                if text is not None:
                    numbers[key] = float(text)
            except ValueError:
                self._points.warn(f"a pattern matched something other than a number for {key!r}")
        return numbers


def _whole(number: float | None) -> int | None:
    return int(number) if number is not None and math.isfinite(number) else None


@contextlib.contextmanager
def _time_limit() -> Iterator[None]:
    def give_up(number: int, frame: object) -> None:
        raise _TooSlow

    # The timer counts processor time, so a busy machine does not set it off.
    signal.signal(signal.SIGVTALRM, give_up)
    signal.setitimer(signal.ITIMER_VIRTUAL, _MAX_PROCESSOR_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
