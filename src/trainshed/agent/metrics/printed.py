"""Follows what a job prints, line by line, and gives the values in it their steps."""

import re
from collections.abc import Mapping

from trainshed.agent.metrics.grammar import HELD_OUT, Bar, Count, Report, name_parts, read_bar, read_keras, read_line
from trainshed.agent.metrics.points import MAX_SERIES, PointsFile, Source
from trainshed.agent.metrics.progress import ProgressFile
from trainshed.agent.metrics.steps import Landmark, Steps

_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]|\x08+")
#: tqdm moves the cursor back up after it has drawn a bar that is inside another.
_CURSOR_UP = "\x1b[A"
_MAX_BARS = 16


def without_escapes(line: str) -> str:
    return _ESCAPE.sub("", line) if "\x1b" in line or "\b" in line else line


class PrintedLines:
    def __init__(self, points: PointsFile, progress: ProgressFile, earlier: Mapping[str, Landmark]) -> None:
        """`earlier` is the `landmarks` of the attempts before."""
        self._earlier = earlier
        self._points, self._progress = points, progress
        self._line_steps, self._keras_steps = Steps(earlier=earlier.get("lines")), Steps(first_epoch=1)
        #: By their totals, which is all that tells one bar from another.
        self._bar_steps: dict[int | None, Steps] = {}
        self._heading: Count | None = None
        self._keras_count: Count | None = None
        #: The step of the last values that came with one, and the total of the bar that they came with.
        self._step: int | None = None
        self._training_total: int | None = None
        #: The Hugging Face Trainer prints values with no step, and then draws its bar anew, at their step.
        self._awaiting_bar: tuple[float, dict[str, float]] | None = None
        self._last_steps: dict[str, int] = {}
        self._last_postfix: dict[str, float] = {}

    @property
    def landmarks(self) -> dict[str, Landmark]:
        counts = {"lines": self._line_steps, **{str(total): steps for total, steps in self._bar_steps.items()}}
        return {**self._earlier, **{name: mark for name, steps in counts.items() if (mark := steps.landmark)}}

    def take(self, time: float, raw_line: str) -> None:
        line = without_escapes(raw_line).rstrip()
        if "it" in line or "%|" in line:
            while (bar := read_bar(line)) is not None:
                self._take_bar(time, bar, is_inner=_CURSOR_UP in raw_line)
                line = bar.rest
        if not line:
            return
        if report := read_keras(line):
            self._take_keras(time, report)
        elif report := read_line(line):
            self.settle()
            if line.startswith("{'") and report.step is None and "'epoch'" in line and self._bar_steps:
                epoch = {"epoch": float(report.epoch.number)} if report.epoch else {}
                self._awaiting_bar = time, report.values | epoch
            else:
                self._take_line(time, report, is_dictionary=line.startswith("{'"))

    def settle(self) -> None:
        """Gives up waiting for a bar."""
        if self._awaiting_bar is not None:
            self._add_without_step(*self._awaiting_bar)
            self._awaiting_bar = None

    def _take_bar(self, time: float, bar: Bar, *, is_inner: bool) -> None:
        total, values = bar.step.total, bar.report.values
        if not bar.may_be_training or (is_inner and not values):
            return
        if total not in self._bar_steps or (bar.is_lightning and self._training_total != total):
            if len(self._bar_steps) >= _MAX_BARS:
                del self._bar_steps[next(iter(self._bar_steps))]
            earlier = self._earlier.get(str(total))
            self._bar_steps[total] = Steps(is_bar=True, first_epoch=0 if bar.is_lightning else None, earlier=earlier)
        step = self._bar_steps[total].place(bar.step, bar.report.epoch or self._heading)
        # A postfix stays until it is set anew, which for a validation is a whole epoch later.
        fresh = {name: value for name, value in values.items() if self._is_fresh(name, value, bar)}
        self._last_postfix = values or self._last_postfix
        if self._awaiting_bar is not None and not is_inner:
            (time, fresh), self._awaiting_bar = self._awaiting_bar, None
        if fresh:
            self._add(time, step.number, fresh)
            self._training_total = self._training_total if is_inner else total
        if not is_inner and self._training_total in (None, total):
            left = bar.seconds_left if step == bar.step else None
            self._progress.report(Source.PRINTED, time, step.number, step.total, left)

    def _is_fresh(self, name: str, value: float, bar: Bar) -> bool:
        is_slow = bar.step.number == 0 or (HELD_OUT | {"epoch"}).intersection(name_parts(name))
        return not is_slow or self._last_postfix.get(name) != value

    def _take_keras(self, time: float, report: Report) -> None:
        count, last = report.step, self._keras_count
        if count is None or self._heading is None:
            return
        if last is not None and (count.total != last.total or count.number < last.number):
            self._heading = None  # `evaluate` draws the same bar, with no heading of its own
            return
        self._keras_count, step = count, self._keras_steps.place(count, self._heading)
        self._add(time, step.number, report.values)
        self._progress.report(Source.PRINTED, time, step.number, step.total)

    def _take_line(self, time: float, report: Report, *, is_dictionary: bool) -> None:
        values, epoch = report.values, report.epoch
        if epoch is not None and not values and report.step is None:
            self._heading, self._keras_count = epoch, None
        is_held_out = bool(values) and all(HELD_OUT.intersection(name_parts(name)) for name in values)
        if report.step is not None:
            if is_held_out:  # it tells nothing of how the count of training steps runs
                self._add(time, max(report.step.number, self._step or 0), values)
                return
            step = self._line_steps.place(report.step, epoch or self._heading)
            self._add(time, step.number, values)
            if step.total or (values and not self._bar_steps):
                self._progress.report(Source.PRINTED, time, step.number, step.total)
        elif epoch is None or (is_dictionary and "learning_rate" in values) or (is_dictionary and self._last_steps):
            self._add_without_step(time, values)
        elif self._step is None:
            self._points.add(Source.PRINTED, time, epoch.number, values)
            if values and (epoch.total or not self._bar_steps):
                self._progress.report(Source.PRINTED, time, epoch.number, epoch.total)
        else:  # an epoch's summary, which must not replace the value of its last step
            named = {f"epoch_{name}" if name in self._last_steps else name: value for name, value in values.items()}
            self._points.add(Source.PRINTED, time, self._step, named)

    def _add(self, time: float, step: int, values: dict[str, float]) -> None:
        if values:
            self._step = step
            self._remember(step, values)
            self._points.add(Source.PRINTED, time, step, values)

    def _add_without_step(self, time: float, values: dict[str, float]) -> None:
        """At the last known step. A name that already has a value there moves on by one."""
        if values:
            step = max(self._step or 1, *(self._last_steps.get(name, 0) + 1 for name in values))
            self._remember(step, values)
            self._points.add(Source.COUNTED if self._step is None else Source.PRINTED, time, step, values)

    def _remember(self, step: int, values: dict[str, float]) -> None:
        if len(self._last_steps) <= MAX_SERIES:
            self._last_steps.update(dict.fromkeys(values, step))
