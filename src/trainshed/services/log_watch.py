"""One thread looks at all followed logs, so that a follower with nothing to read is never woken.

It asks for sizes, since a volume that pods write to from other machines gives no notice of a change.
"""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from trainshed.storage.workers import in_background

logger = logging.getLogger(__name__)

_SHORTEST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.1, 1.0
#: Between those, the pause is so many times the processor time that the last look took.
_REST_RATIO = 50


class LogWatch:
    """Its thread runs only while somebody waits."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._waiting: dict[Callable[[], bool], Callable[[], None]] = {}
        self._is_running = False

    @contextmanager
    def waiting(self, has_grown: Callable[[], bool], wake: Callable[[], None]) -> Iterator[None]:
        """Both are called on another thread, and perhaps once more after the block."""
        with self._lock:
            if not self._is_running:
                in_background("log-watch", self._run)
                self._is_running = True
            self._waiting[has_grown] = wake
        try:
            yield
        finally:
            with self._lock:
                del self._waiting[has_grown]

    def _run(self) -> None:
        cpu_seconds = 0.0
        while True:
            time.sleep(min(max(cpu_seconds * _REST_RATIO, _SHORTEST_PAUSE_SECONDS), _LONGEST_PAUSE_SECONDS))
            with self._lock:
                waiting, self._is_running = [*self._waiting.items()], bool(self._waiting)
            if not waiting:
                return
            began = time.thread_time()
            for wake in [wake for has_grown, wake in waiting if _may_have_grown(has_grown)]:
                wake()
            cpu_seconds = time.thread_time() - began


def _may_have_grown(has_grown: Callable[[], bool]) -> bool:
    """One log's trouble is for its own follower to meet."""
    try:
        return has_grown()
    except Exception:
        logger.debug("Could not look at a followed log", exc_info=True)
        return True
