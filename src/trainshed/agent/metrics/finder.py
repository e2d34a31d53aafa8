"""Does the searching for metrics in slices of time, between the supervisor's other work."""

import itertools
import math
import time
from collections.abc import Callable, Iterator

from trainshed.agent.metrics.counts import CountsFile
from trainshed.agent.metrics.files import MetricFiles
from trainshed.agent.metrics.output import OutputSearch
from trainshed.agent.metrics.ownership import Ownership
from trainshed.agent.metrics.points import PointsFile
from trainshed.agent.metrics.progress import ProgressFile
from trainshed.agent.records import ReplicaFiles
from trainshed.agent.watch import Watch

_SLICE_SECONDS = 0.03
#: Between two slices while the search is behind a job that prints.
_BEHIND_REST_SECONDS = 0.25
_MIN_PASS_INTERVAL_SECONDS = 1.0
_MAX_PASS_INTERVAL_SECONDS = 30.0
#: The wait between two passes over the files is so many times the processor time that the last one took.
_REST_FACTOR = 1000
#: Processor time for catching up when the job has ended, on its output and on its files.
_LAST_OUTPUT_SECONDS = 2.0
_LAST_FILES_SECONDS = 5.0
#: And while it runs, when its output has to wait.
_CATCH_UP_SECONDS = 1.0
#: No writer of event files loads faster, so a shorter job is spared the search of a folder that may be huge.
_QUICKEST_WRITER_SECONDS = 0.1


class MetricFinder:
    def __init__(
        self, files: ReplicaFiles, watch: Watch, masked: Callable[[str], str], members: Callable[[], list[int]]
    ) -> None:
        self._watch = watch
        self._points, self._progress = PointsFile(files.found_points, masked), ProgressFile(files.progress)
        self._output = OutputSearch(watch.patterns, self._points, self._progress, CountsFile(watch.counts_file))
        self._ownership = Ownership(members, takes_unclaimed=bool(watch.own_folders))
        self._files = MetricFiles(watch, self._points, self._progress, self._ownership)
        self._began = time.monotonic()
        self._pass: Iterator[None] | None = None
        self._pass_seconds = 0.0
        self._has_printed = False
        self._next_pass = self._began + _MIN_PASS_INTERVAL_SECONDS
        #: The longest to wait before the next `work`.
        self.rest_seconds = math.inf

    def feed(self, output: bytes) -> None:
        if self._watch.reads_output:
            self._output.feed(output)
        self._has_printed = True

    def work(self) -> bool:
        """Returns whether to call again at once, which is not so while the job is printing."""
        if self._watch.shared_folder and time.monotonic() > self._began + _QUICKEST_WRITER_SECONDS:
            self._ownership.keep_up()
        is_behind = not _run(self._output.work(), _SLICE_SECONDS, time.monotonic)
        if self._pass is None and time.monotonic() >= self._next_pass:
            self._pass, self._pass_seconds = self._files.work(), 0.0
        if self._pass is not None:
            began = time.process_time()
            is_done = _run(self._pass, _SLICE_SECONDS, time.monotonic)
            self._pass_seconds += time.process_time() - began
            if is_done:
                rest = min(
                    max(self._pass_seconds * _REST_FACTOR, _MIN_PASS_INTERVAL_SECONDS), _MAX_PASS_INTERVAL_SECONDS
                )
                self._pass, self._next_pass = None, time.monotonic() + rest
        self._flush()
        has_printed, self._has_printed = self._has_printed, False
        is_behind |= self._pass is not None
        self.rest_seconds = _BEHIND_REST_SECONDS if is_behind else math.inf
        return is_behind and not has_printed

    def catch_up(self) -> None:
        """Reads the files now, however long the rest between two passes is. `work` does what is left over."""
        self._pass = self._to_the_end_of_the_files()
        if _run(self._pass, _CATCH_UP_SECONDS, time.process_time):
            self._pass = None
        self._flush()

    def finish(self) -> None:
        self.feed(b"\n")
        if not _run(self._output.work(), _LAST_OUTPUT_SECONDS, time.process_time):
            self._output.skip_to_the_end()
            _run(self._output.work(), _LAST_OUTPUT_SECONDS / 4, time.process_time)
        self._output.finish()
        if not self._watch.shared_folder or time.monotonic() > self._began + _QUICKEST_WRITER_SECONDS:
            passes = self._to_the_end_of_the_files()
            if not _run(passes, _LAST_FILES_SECONDS, time.process_time):
                self._points.warn("its event files were too long to read to their end. `job tensorboard` shows them")
        self._flush()

    def _to_the_end_of_the_files(self) -> Iterator[None]:
        """A pass that is under way may have gone by a file before its last record came."""
        return itertools.chain(self._pass or (), self._files.work())

    def _flush(self) -> None:
        self._points.flush()
        self._progress.flush()


def _run(work: Iterator[None], seconds: float, clock: Callable[[], float]) -> bool:
    """Returns whether the work is done."""
    until = clock() + seconds
    return all(clock() < until for _ in work)
