"""Holds a job's output until there is time to search it, so that the search never holds up the job."""

import time
from collections import deque
from collections.abc import Iterator, Sequence

from trainshed.agent.metrics.counts import CountsFile
from trainshed.agent.metrics.grammar import MEASURES
from trainshed.agent.metrics.patterns import Patterns
from trainshed.agent.metrics.points import PointsFile
from trainshed.agent.metrics.printed import PrintedLines, without_escapes
from trainshed.agent.metrics.progress import ProgressFile

_MAX_LINE_BYTES = 2**11
_MAX_BACKLOG_BYTES = 2**24
_PIECE_OVERHEAD_BYTES = 128
#: Every line that the grammar can use has one of these.
_SIGNS = [word.encode() for word in ("loss", "step", "epoch", "%|", "it/s", "s/it", "iter", "acc", "episode", "batch")]
_SIGNS += [word.encode() for word in sorted(MEASURES - {"loss", "acc", "accuracy", "rmse"})]
#: A bar's latest drawing has no line break after it. It is read once nothing has been added to it for this long.
_QUIET_SECONDS = 0.05


class _Queue:
    """Pieces of output, each with its time."""

    def __init__(self) -> None:
        self._pieces: deque[tuple[float, bytes]] = deque()
        self._size_bytes = 0

    def __len__(self) -> int:
        return len(self._pieces)

    @property
    def is_over(self) -> bool:
        return self._size_bytes > _MAX_BACKLOG_BYTES

    def put(self, at: float, text: bytes) -> None:
        self._pieces.append((at, text))
        self._size_bytes += len(text) + _PIECE_OVERHEAD_BYTES

    def take(self) -> tuple[float, bytes]:
        at, text = self._pieces.popleft()
        self._size_bytes -= len(text) + _PIECE_OVERHEAD_BYTES
        return at, text


class OutputSearch:
    def __init__(self, patterns: Sequence[str], points: PointsFile, progress: ProgressFile, counts: CountsFile) -> None:
        self._points = points
        self._patterns = Patterns(patterns, points, progress)
        self._printed = PrintedLines(points, progress, counts.read())
        self._counts = counts
        #: What is pushed out of the backlog is set aside if it may hold a loss. So the second is the older.
        self._backlog, self._set_aside = _Queue(), _Queue()
        self._lines: Iterator[tuple[float, bytes]] = iter(())
        self._unfinished, self._unfinished_at, self._has_peeked = b"", 0.0, False

    def feed(self, data: bytes) -> None:
        """Takes masked output. Quick, whatever it is."""
        if not data:
            return
        text, now = self._unfinished + data, time.time()
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1
        self._unfinished, self._unfinished_at, self._has_peeked = text[end : end + _MAX_LINE_BYTES + 1], now, False
        if end:
            self._backlog.put(now, text[:end])
        while self._backlog.is_over:
            self._push_out()

    def work(self) -> Iterator[None]:
        """Yields after each line, and may be left at any of those."""
        while True:
            for at, line in self._lines:
                self._take(at, line)
                yield
            if not (queue := self._set_aside or self._backlog):
                break
            at, text = queue.take()
            if self._patterns or _has_sign(text):
                self._lines = iter([(at, line) for line in text.splitlines()])
            yield
        self._counts.keep(self._printed.landmarks)
        if not self._has_peeked and time.time() > self._unfinished_at + _QUIET_SECONDS:
            self._has_peeked = True
            if self._unfinished.rstrip().endswith((b"]", b"\x1b[A")) and b"%|" in self._unfinished:
                self._printed.take(self._unfinished_at, self._unfinished.decode(errors="replace"))

    def skip_to_the_end(self) -> None:
        while len(self._backlog) > 1:
            self._push_out()
        while len(self._set_aside) > 1:
            self._set_aside.take()
        self._warn_of_skipping()

    def finish(self) -> None:
        if self._set_aside or self._backlog or any(self._lines):
            self._warn_of_skipping()
        self._printed.settle()
        self._counts.keep(self._printed.landmarks, is_last=True)

    def _take(self, at: float, line: bytes) -> None:
        if len(line) <= _MAX_LINE_BYTES:
            text = line.decode(errors="replace")
            if not (self._patterns and self._patterns.take(at, without_escapes(text))) and _has_sign(line):
                self._printed.take(at, text)

    def _push_out(self) -> None:
        at, text = self._backlog.take()
        if b"oss" in text:  # one word is all that there is time to look for
            self._set_aside.put(at, text)
        else:
            self._warn_of_skipping()
        while self._set_aside.is_over:
            self._set_aside.take()
            self._warn_of_skipping()

    def _warn_of_skipping(self) -> None:
        self._points.warn("output came faster than it could be searched, so some printed values may be missing")


def _has_sign(text: bytes) -> bool:
    return any(map(text.lower().__contains__, _SIGNS))
