"""Lets a request wait for a job to change without holding a thread."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator

from trainshed.services.context import Context


@contextlib.contextmanager
def watching(ctx: Context, job_id: str) -> Iterator[Callable[[float], Awaitable[None]]]:
    """Gives a sleep that ends early if the job has changed since the last one."""
    loop, changed = asyncio.get_running_loop(), asyncio.Event()

    async def sleep(seconds: float) -> None:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(changed.wait(), seconds)
        changed.clear()

    def on_change() -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(changed.set)

    with ctx.changes.listening(job_id, on_change):
        yield sleep
