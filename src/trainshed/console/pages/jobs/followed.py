"""The job that a page shows, kept up to date for all its parts."""

from collections.abc import Awaitable, Callable

from nicegui import context, ui

from trainshed.console.kit.basics import element, loading, notice
from trainshed.console.kit.live import Task, every
from trainshed.console.kit.visit import Visit
from trainshed.spec.errors import NotFound, TrainshedError
from trainshed.spec.replies import Job

_REFRESH_SECONDS = 1.5


class Followed:
    def __init__(self, visit: Visit, job: Job) -> None:
        self.visit, self.job, self.id = visit, job, job.id
        self._listeners: list[tuple[ui.element, Callable[[Job], object]]] = []
        self._turn = 0
        #: This page is purging the job and will go elsewhere, which a reload would cut short.
        self.is_purging = False
        every(visit, _REFRESH_SECONDS, self.refresh)

    async def refresh(self) -> None:
        turn = self._turn = self._turn + 1
        try:
            job = await self.visit.call(lambda client: client.jobs.get(self.id))
        except NotFound:  # it has been purged
            if not self.is_purging:
                self.visit.go(self.visit.query.address())
            return
        if turn == self._turn and job != self.job:
            self.job = job
            self._listeners = [each for each in self._listeners if not each[0].is_deleted]
            for container, listener in [*self._listeners]:
                if not container.is_deleted:
                    with container:  # the caller's may be that of a button which has just gone
                        listener(job)

    def watch(self, listener: Callable[[Job], object]) -> None:
        """Calls it now and after each change, while the present container lasts."""
        self._listeners.append((context.slot.parent, listener))
        listener(self.job)

    def redraw(self, aspect: Callable[[Job], object], draw: Callable[[Job], object]) -> None:
        """Draws now, and anew whenever that aspect of the job has changed."""
        place = element("div", "contents")
        drawn: list[object] = []

        def check(job: Job) -> None:
            if drawn != [aspect(job)]:
                drawn[:] = [aspect(job)]
                with place.clear(), element("div", "contents"):  # whatever watches from in there ends with it
                    draw(job)

        self.watch(check)

    def keep_loading(self, load: Callable[[], Awaitable[object]], seconds: float) -> Callable[[], Awaitable[None]]:
        """Loads now, again and again while the job is under way, and once more when it has changed in any way.

        It shows a skeleton until the first time is done, and any refusal. Returns what loads at once.
        """
        with element("div", "contents") as problem:
            loading()
        loaded_for: list[Job] = []

        async def reload() -> None:
            job = self.job
            try:
                await load()
            except TrainshedError as error:
                if not problem.is_deleted:
                    with problem.clear():
                        notice(error.message, "bad")
            else:
                loaded_for[:] = [job]
                if problem.default_slot.children and not problem.is_deleted:
                    problem.clear()

        async def if_due() -> None:
            if not self.job.ended or loaded_for != [self.job]:
                await reload()

        async def start() -> None:
            await reload()
            every(self.visit, seconds, if_due)

        Task(start)
        return reload
