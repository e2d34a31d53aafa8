"""Lets the threads that write answers share one device fairly. Standard library only."""

import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

#: Switching between a base and its adapter takes some milliseconds, so it is not done for every token.
_SLICE_SECONDS = 0.1


class Turns:
    """A lock that is given out in the order in which it was asked for, as `threading.Lock` is not."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._line: deque[int] = deque()
        self._until = 0.0

    @contextmanager
    def held(self) -> Iterator[None]:
        self._take()
        try:
            yield
        finally:
            self._pass_on()

    def share(self) -> None:
        """Lets all who wait go first, if the holder has had its slice."""
        if len(self._line) > 1 and time.monotonic() >= self._until:
            self._pass_on()
            self._take()

    def _take(self) -> None:
        with self._changed:
            self._line.append(me := threading.get_ident())
            self._changed.wait_for(lambda: self._line[0] == me)
            self._until = time.monotonic() + _SLICE_SECONDS

    def _pass_on(self) -> None:
        with self._changed:
            self._line.popleft()
            self._changed.notify_all()
