"""When the next pass begins."""

import os
import selectors
import time

from trainshed.agent.records import REPLICA_NEWS

#: Processor time. Only a server with many jobs has passes that take longer.
_CHEAP_PASS_SECONDS = 0.005
_REST_RATIO = 4
_LONGEST_REST_SECONDS = 0.25


def rest_after(cpu_seconds: float) -> float:
    """For a round that started and ended nothing. Or a stream of submissions would share its time with passes."""
    return min(cpu_seconds * _REST_RATIO, _LONGEST_REST_SECONDS) if cpu_seconds > _CHEAP_PASS_SECONDS else 0


def await_rings(doorbell: selectors.BaseSelector, seconds: float | None, rest_seconds: float) -> bool:
    """Returns whether anything but a replica rang. Within `rest_seconds`, only a replica's ring ends the wait."""
    rested_at, rang = time.monotonic() + (rest_seconds if seconds is None else min(rest_seconds, seconds)), False
    while ready := doorbell.select(seconds):
        rings = os.read(ready[0][0].fd, 2**16)  # all so far call for one pass
        rang |= bool(rings.strip(REPLICA_NEWS))
        if REPLICA_NEWS in rings or (seconds := rested_at - time.monotonic()) <= 0:
            break
    return rang
