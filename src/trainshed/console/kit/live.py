"""Parts of a page that load by themselves and stay up to date. All of it ends with its container, or with the tab."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import Generic, TypeVar

from nicegui import background_tasks, context, ui

from trainshed.client.client import Client
from trainshed.console.kit.basics import button, element, loading, notice
from trainshed.console.kit.visit import Visit, describe_error
from trainshed.spec.errors import TrainshedError

T = TypeVar("T")


class Task(ui.element):
    """Runs `work` in the present container, until that is cleared or the tab is closed."""

    def __init__(self, work: Callable[[], Awaitable[object]]) -> None:
        slot = context.slot
        super().__init__("template")

        async def run() -> None:
            await work()

        self._task = background_tasks.create(run(), name="page task", context=slot)

    def _handle_delete(self) -> None:
        self._task.cancel()
        super()._handle_delete()


def every(visit: Visit, seconds: float, work: Callable[[], Awaitable[object]], *, also_hidden: bool = False) -> Task:
    """Waits first. It rests while the tab is hidden, and a call that the server fails is simply made again later."""

    async def repeat() -> None:
        while True:
            await asyncio.sleep(seconds)
            if not also_hidden:
                await visit.in_sight.wait()
            if visit.tab.has_socket_connection:
                with suppress(TrainshedError):
                    await work()

    return Task(repeat)


class Live(Generic[T]):
    """Shows a skeleton, then what `draw` makes of what `load` returns; or the error, with a way to try again.

    With `seconds` it loads again and again. It draws anew only when the result differs, and not while the user has
    selected text in it or works in it. For what changes all the time, use `every` with the `set` of `Facts`, `Shown`
    or `Chart`, which change in place.
    """

    def __init__(
        self, visit: Visit, load: Callable[[Client], T], draw: Callable[[T], object], *, seconds: float | None = None
    ) -> None:
        self._visit, self._load, self._draw = visit, load, draw
        self._drawn: list[T] = []
        self._turn = 0
        with element("div", "stack"):
            self._problem = element("div", "contents")
            with element("div", "stack") as self._place:
                loading()
            Task(self.refresh)
            if seconds is not None:
                every(visit, seconds, lambda: self.refresh(politely=True))

    async def refresh(self, *, politely: bool = False) -> None:
        turn = self._turn = self._turn + 1
        try:
            result = await self._visit.call(self._load)
        except Exception as error:
            if turn == self._turn and not self._place.is_deleted:
                self._show_problem(error)
            if isinstance(error, TrainshedError):
                return
            raise
        is_due = [result] != self._drawn and not (politely and await self._visit.is_in_use(self._place))
        if turn != self._turn or self._place.is_deleted:
            return
        if self._problem.default_slot.children:
            self._problem.clear()
        if is_due:
            self._drawn = [result]
            with self._place.clear():
                self._draw(result)

    def _show_problem(self, error: Exception) -> None:
        """What was drawn stays, below it."""
        if not self._drawn:
            self._place.clear()
        with self._problem.clear(), notice(describe_error(error), "bad"):
            button("Try again", self.refresh)
