"""A shell in a running replica. It ends, with all that it started, when its tab is left."""

import asyncio
import codecs
from collections.abc import Callable, Iterator
from functools import partial

from nicegui import ui

from trainshed.client.client import Client
from trainshed.client.shells import Shell
from trainshed.console.kit.basics import button, cluster, element, empty, text
from trainshed.console.kit.live import Task
from trainshed.console.kit.tabs import query_select
from trainshed.console.pages.jobs.followed import Followed
from trainshed.spec.errors import TrainshedError
from trainshed.spec.replies import Job
from trainshed.spec.status import JobAction, Status
from trainshed.spec.terminal import Screen

#: After so much output the browser is waited for, so that a flood holds up the shell and not the console.
_WINDOW_CHARACTERS = 2**17
_PATIENCE_SECONDS = 60
_OPTIONS = {
    "fontSize": 13,
    "fontFamily": 'ui-monospace, "SF Mono", "Cascadia Mono", Menlo, Consolas, "DejaVu Sans Mono", monospace',
    "scrollback": 5000,
    "theme": {"background": "#111514", "foreground": "#e4e8e6", "cursor": "#55c2b5"},
}


def terminal_tab(followed: Followed) -> None:
    has_opened = False

    def aspect(job: Job) -> object:
        # A shell that has been used stays to be read, when the job has ended under it.
        return has_opened or JobAction.SHELL in job.actions or job.status

    def draw(job: Job) -> None:
        nonlocal has_opened
        if has_opened := JobAction.SHELL in job.actions:
            _terminal(followed)
        elif job.status == Status.RUNNING:
            advice = "A shell shows the job's secrets, so only its owner or an administrator gets one."
            empty("This terminal is not yours", advice, symbol="lock")
        else:
            empty(
                "Only a running job has a terminal",
                "" if job.ended else "It opens here when the job starts.",
                symbol="terminal",
            )

    followed.redraw(aspect, draw)


def _terminal(followed: Followed) -> None:
    def connect() -> None:
        with place.clear():
            _Session(followed, chosen(), note.set_text)

    def chosen() -> str | None:
        return replica if (replica := followed.visit.query.get("replica")) in names else None

    names = [replica.name for replica in followed.job.replicas]
    with cluster():
        if len(names) > 1:
            query_select(followed.visit, "replica", "Replica", {name: name for name in names}, resets=())
        note = element("div", "muted", role="status")
        button("New shell", connect, symbol="refresh").classes("push-right")
    place = element("div", "contents")
    text("Leaving this tab ends the shell and what it started. Shift+Esc takes the keyboard out of it.", "muted small")
    followed.visit.query.watch(["replica"], connect)
    connect()


class _Session:
    def __init__(self, followed: Followed, replica: str | None, tell: Callable[[str], object]) -> None:
        self._followed, self._replica, self._tell = followed, replica, tell
        #: What was typed, and changes of size, in their order.
        self._orders: asyncio.Queue[Callable[[Shell], None]] = asyncio.Queue()
        with element("shed-terminal") as self._frame:
            self._screen = ui.xterm(_OPTIONS)
        self._screen.on_data(lambda event: self._order(lambda shell: shell.write(event.data.encode(errors="replace"))))
        self._screen.on_resize(lambda event: self._order(lambda shell: shell.resize(event.rows, event.cols)))
        self._frame.props["screen"] = self._screen.id
        self._frame.on("ready", lambda event: self._begin(*event.args))
        tell("Connecting…")

    def _order(self, order: Callable[[Shell], None]) -> None:
        self._orders.put_nowait(order)

    def _begin(self, rows: int, columns: int) -> None:
        with self._frame:
            Task(partial(self._run, Screen(rows=rows, columns=columns, term="xterm-256color")))

    async def _run(self, screen: Screen) -> None:
        def read(client: Client) -> Iterator[Shell | str]:
            decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
            with client.shells.open(self._followed.id, replica=self._replica, screen=screen) as opened:
                yield opened
                yield from (decoder.decode(data) for _, data in opened.read())

        shell, unconfirmed = None, 0
        try:
            async for item in self._followed.visit.stream(read):
                if isinstance(item, Shell):
                    Task(partial(self._pass_on, shell := item))
                    self._tell(f"Connected to {item.replica}.")
                elif (unconfirmed := unconfirmed + len(item)) < _WINDOW_CHARACTERS:
                    self._screen.write(item)
                else:
                    await self._screen.run_method("write", item, timeout=_PATIENCE_SECONDS)
                    unconfirmed = 0
            self._tell(f"The shell ended with code {shell and shell.exit_code}.")
        except TrainshedError as error:
            self._tell(error.message)
        except TimeoutError:
            self._tell("The browser did not keep up, so the shell was ended.")
        finally:
            if shell is not None:
                asyncio.get_running_loop().run_in_executor(None, shell.close)

    async def _pass_on(self, shell: Shell) -> None:
        while True:
            await asyncio.to_thread(await self._orders.get(), shell)
