"""Tells those who wait on a job that it has changed, so that they need not poll."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

Listener = Callable[[], object]


class Changes:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._listeners: dict[str, list[Listener]] = {}
        #: The server is shutting down, and waiting should end.
        self.closed = False

    @contextmanager
    def listening(self, job_id: str, listener: Listener) -> Iterator[None]:
        """The listener is called on whichever thread made the change, and must not block."""
        with self._lock:
            self._listeners.setdefault(job_id, []).append(listener)
        try:
            yield
        finally:
            with self._lock:
                self._listeners[job_id].remove(listener)
                if not self._listeners[job_id]:
                    del self._listeners[job_id]

    def announce(self, job_id: str) -> None:
        with self._lock:
            for listener in self._listeners.get(job_id, ()):
                listener()

    def close(self) -> None:
        self.closed = True
        for job_id in list(self._listeners):
            self.announce(job_id)
