"""Lets a request wait for a job to change without holding a thread."""

import asyncio
import contextlib
from collections.abc import Iterator

from trainshed.services.context import Context


class Sleeper:
    """Any thread may wake it."""

    def __init__(self) -> None:
        self._loop, self._woken = asyncio.get_running_loop(), asyncio.Event()
        self._has_changed = False

    async def sleep(self, seconds: float) -> bool:
        """Ends early if it was woken since the last one. Returns whether the job has changed since then."""
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self._woken.wait()
        self._woken.clear()
        has_changed, self._has_changed = self._has_changed, False
        return has_changed

    def wake(self, *, has_changed: bool = False) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            self._loop.call_soon_threadsafe(self._wake, has_changed)

    def _wake(self, has_changed: bool) -> None:
        self._has_changed |= has_changed
        self._woken.set()


@contextlib.contextmanager
def watching(ctx: Context, job_id: str) -> Iterator[Sleeper]:
    sleeper = Sleeper()
    with ctx.changes.listening(job_id, lambda: sleeper.wake(has_changed=True)):
        yield sleeper
