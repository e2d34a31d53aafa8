"""Lets a request wait for a job to change without holding a thread."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator

from trainshed.services.context import Context


@contextlib.contextmanager
def watching(ctx: Context, job_id: str) -> Iterator[Callable[[float], Awaitable[bool]]]:
    """Gives a sleep that ends early if the job has changed since the last one, and returns whether it has."""
    loop, changed = asyncio.get_running_loop(), asyncio.Event()

    async def sleep(seconds: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await changed.wait()
        has_changed = changed.is_set()
        changed.clear()
        return has_changed

    def on_change() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(changed.set)

    with ctx.changes.listening(job_id, on_change):
        yield sleep
