"""Limits how often a password may be guessed. The counts live in memory and start afresh with the server."""

import hashlib
import ipaddress
import math
import threading
from collections.abc import Callable

from trainshed.spec.errors import RateLimited
from trainshed.spec.units import describe_duration

WINDOW_SECONDS = 600
MAX_FAILURES_PER_USER = 10
MAX_FAILURES_PER_ADDRESS = 30
SLOTS = 2**14


class Failures:
    """Recent failures by key, in a fixed number of slots.

    Two keys may share a slot, and then a limit. In return memory is bounded, and no flood of other keys can push a
    count out, as it could from a cache.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._slots: dict[int, list[float]] = {}

    def recent(self, key: str, now: float) -> list[float]:
        """The slot's own list of times, oldest first, for the caller to change."""
        slot = int.from_bytes(hashlib.sha256(key.encode()).digest()) % SLOTS
        times = self._slots.setdefault(slot, [])
        times[:] = [time for time in times if time > now - WINDOW_SECONDS]
        return times

    def wait_seconds(self, key: str, now: float) -> float:
        times = self.recent(key, now)
        return times[0] + WINDOW_SECONDS - now if len(times) >= self._limit else 0


class LoginThrottle:
    def __init__(self) -> None:
        self._users = Failures(MAX_FAILURES_PER_USER)
        self._addresses = Failures(MAX_FAILURES_PER_ADDRESS)
        self._lock = threading.Lock()

    def attempt(self, now: float, *, user: str | None, address: str | None) -> Callable[[], None]:
        """Counts a failure in advance, so that guesses made at once cannot all slip under the limit.

        Returns the function that takes it back after a success. Raises RateLimited, and counts nothing, at a limit.
        """
        keys = [(self._users, user), (self._addresses, address and _subscriber(address))]
        counted = [(failures, key) for failures, key in keys if key is not None]
        with self._lock:
            if seconds := math.ceil(max(failures.wait_seconds(key, now) for failures, key in counted)):
                error = RateLimited(f"Too many failed logins. Try again in {describe_duration(seconds)}.")
                error.retry_after_seconds = seconds
                raise error
            for failures, key in counted:
                failures.recent(key, now).append(now)

        def forgive() -> None:
            with self._lock:
                for failures, key in counted:
                    if now in (times := failures.recent(key, now)):
                        times.remove(now)

        return forgive


def _subscriber(address: str) -> str:
    """Whoever has one IPv6 address usually has its whole /64."""
    return str(ipaddress.ip_network((address, 64), strict=False)) if ":" in address else address
