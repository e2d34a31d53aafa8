"""Calls to a registered judge that keep to its limits, and are tried again where that can help."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from trainshed.engine.rubric import Messages
from trainshed.services.judge_endpoint import CallFailed, Endpoint
from trainshed.storage.snapshots import Cancelled

_PAUSES_SECONDS = (1, 2, 4)
#: Being told to wait is no fault, so a call may meet it more often.
_MOST_WAITS = 20
LONGEST_WAIT_SECONDS = 15 * 60
_GLANCE_SECONDS = 0.2


class Gate:
    """What all jobs that use one judge share: its calls in flight, and the pause that it has asked for."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._calls = 0
        self._closed_until = 0.0

    @contextmanager
    def passed(self, concurrency: int, cancelled: threading.Event) -> Iterator[None]:
        with self._changed:
            while not cancelled.is_set() and (self._calls >= concurrency or time.monotonic() < self._closed_until):
                self._changed.wait(_GLANCE_SECONDS)
            if cancelled.is_set():
                raise Cancelled
            self._calls += 1
        try:
            yield
        finally:
            with self._changed:
                self._calls -= 1
                self._changed.notify()

    def close_for(self, seconds: float) -> None:
        with self._changed:
            self._closed_until = max(self._closed_until, time.monotonic() + seconds)


def ask_patiently(
    endpoint: Endpoint, gate: Gate, messages: Messages, failures: list[str], cancelled: threading.Event
) -> str:
    """Adds the reason of each failed call to `failures`. Raises the last CallFailed, or Cancelled."""
    pauses, waits = iter(_PAUSES_SECONDS), 0
    while True:
        with gate.passed(endpoint.spec.concurrency, cancelled):
            try:
                return endpoint.ask(messages)
            except CallFailed as error:
                failure, asked = error, error.wait_seconds
                failures.append(error.reason)
                if not error.may_pass or (asked or 0) > LONGEST_WAIT_SECONDS:
                    raise
                gate.close_for(asked or 0)  # before its place is free for another call
        if asked and waits < _MOST_WAITS and failure.reason in ("HTTP 429", "HTTP 503"):
            waits += 1
        elif (pause := next(pauses, None)) is None:
            raise failure
        elif asked is None:
            cancelled.wait(pause)
