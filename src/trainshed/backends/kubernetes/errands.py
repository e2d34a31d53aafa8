"""Requests that nobody waits for. The controller asks again on each pass, until the cache shows that they are done."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor

from trainshed.backends.protocol import Unreachable

logger = logging.getLogger(__name__)

_WORKERS = 8
#: Between two tries of the same errand. It covers the cache's lag too.
_REST_SECONDS = 2.0
_REST_AFTER_REFUSAL_SECONDS = 30.0


class Errands:
    def __init__(self) -> None:
        self._pool = ThreadPoolExecutor(_WORKERS, thread_name_prefix="cluster")
        self._lock = threading.Lock()
        self._resting_until: dict[Hashable, float] = {}

    def close(self) -> None:
        """What was asked for is still done."""
        self._pool.shutdown()

    def run(self, name: Hashable, work: Callable[[], None]) -> None:
        with self._lock:
            if self._resting_until.get(name, 0) > time.monotonic():
                return
            self._resting_until[name] = float("inf")
        self._pool.submit(self._run, name, work)

    def _run(self, name: Hashable, work: Callable[[], None]) -> None:
        rest_seconds = _REST_SECONDS
        try:
            work()
        except Unreachable:
            pass
        except Exception as error:
            logger.warning("Could not do %s on the cluster, and will try again: %s", name, error)
            rest_seconds = _REST_AFTER_REFUSAL_SECONDS
        with self._lock:
            now = time.monotonic()
            self._resting_until = {each: until for each, until in self._resting_until.items() if until > now}
            self._resting_until[name] = now + rest_seconds
