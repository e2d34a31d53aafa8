"""Work that waits until the user has stopped typing."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from trainshed.console.kit.live import Task
from trainshed.console.pages.new_job.editor import Editor

T = TypeVar("T")

_QUIET_SECONDS = 0.7


def when_settled(editor: Editor, watched: Callable[[], T], work: Callable[[T], Awaitable[None]]) -> None:
    """`work` gets what `watched` has changed to. It never runs twice at once."""
    changed, seen = asyncio.Event(), list[T]()

    def notice() -> None:
        if seen != [now := watched()]:
            seen[:] = [now]
            changed.set()

    async def keep_up() -> None:
        while True:
            await changed.wait()
            while changed.is_set():
                changed.clear()
                await asyncio.sleep(_QUIET_SECONDS)
            await work(seen[0])

    editor.follow(notice)
    Task(keep_up)
