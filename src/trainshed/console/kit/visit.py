"""One open page: who looks at it, and its way to the SDK."""

import asyncio
import json
import shutil
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar

import anyio
import anyio.from_thread
import anyio.lowlevel
from nicegui import Client as Tab
from nicegui import ui

from trainshed.client.client import Client
from trainshed.client.reach import only_files_in
from trainshed.console.kit.address_bar import Query
from trainshed.console.sessions import browser_of
from trainshed.console.wording import without_commands
from trainshed.spec.errors import Forbidden, TrainshedError, Unauthorized
from trainshed.spec.replies import Whoami
from trainshed.spec.roles import Role

T = TypeVar("T")

ALL_PROJECTS = "*"

_THREADS = ThreadPoolExecutor(64, "sdk")
_ITEMS_AHEAD = 8


class Visit:
    #: As of the moment when the page was opened. `me.tenant` is the chosen tenant.
    me: Whoami
    #: The tenant's projects, and the chosen one or None for all.
    projects: list[str]
    project: str | None
    tenants: list[str]
    crumbs: ui.element
    draw_switches: Callable[[], None]

    def __init__(self, tab: Tab, section: str) -> None:
        self.tab, self.section = tab, section
        self.browser = browser_of(tab.request)
        self.query = Query(tab)
        self.navigation: dict[str, ui.element] = {}
        #: Holds this page's uploads, which are the only files that its SDK calls can send.
        self.folder = Path(self.browser.setup.folder, tab.id)
        #: By form: what was typed before the page was reloaded.
        self.drafts: asyncio.Future[dict[str, dict[str, Any]]] = asyncio.get_running_loop().create_future()
        self.in_sight = asyncio.Event()
        self.in_sight.set()
        self._target = self.browser.target()
        self._client = Client(self._target)
        self._is_leaving = False
        tab.layout.on("shed_drafts", lambda event: self._take_drafts(event.args))
        tab.layout.on("shed_sight", lambda event: self.in_sight.set() if event.args else self.in_sight.clear())
        tab.on_exception(self.show_error)
        tab.on_delete(self._close)

    def may(self, role: Role) -> bool:
        """Only for hiding what would be refused. The server decides."""
        return self.me.role in set(Role) and Role(self.me.role).includes(role)

    def may_change(self, owner: str | None) -> bool:
        """Whether to offer changes to something that has an owner."""
        return self.may(Role.MEMBER if owner == self.me.user else Role.MANAGER)

    def require_member(self, action: str) -> None:
        """For a page that would be of no use to a viewer."""
        if not self.may(Role.MEMBER):
            raise Forbidden(f"As a viewer you may not {action}. That needs the role member.")

    def act_in(self, tenant: str | None) -> None:
        self._client.close()
        self._target = self.browser.target(tenant)
        self._client = self.new_client()

    def new_client(self) -> Client:
        """For work that outlasts the page. The caller closes it."""
        return Client(self._target)

    async def call(self, work: Callable[[Client], T]) -> T:
        """Runs `work` on a thread, so it must not touch elements. An error that no page catches is shown as a toast."""

        def run() -> T:
            with only_files_in(self.folder):
                return work(self._client)

        try:
            return await asyncio.get_running_loop().run_in_executor(_THREADS, run)
        except Unauthorized:
            self._shut_out()
            raise
        except TrainshedError as error:
            error.message = without_commands(error.message)
            raise

    async def stream(self, work: Callable[[Client], Iterable[T]]) -> AsyncIterator[T]:
        """For a log or a model's answer. It has a thread and a connection of its own, which end with the loop."""
        sender, receiver = anyio.create_memory_object_stream[T](_ITEMS_AHEAD)
        loop, client, failures = anyio.lowlevel.current_token(), self.new_client(), []

        def run() -> None:
            try:
                with only_files_in(self.folder):
                    for item in work(client):
                        anyio.from_thread.run(sender.send, item, token=loop)
            except Exception as error:
                failures.append(error)
            anyio.from_thread.run_sync(sender.close, token=loop)

        threading.Thread(target=run, daemon=True).start()
        with client, receiver:
            async for item in receiver:
                yield item
        if failures:
            raise failures[0]

    async def refresh_switches(self) -> None:
        """After a tenant or a project has been made or deleted."""
        self.tenants, self.projects = await self.call(scopes)
        self.project = self.project if self.project in self.projects else None
        self.draw_switches()

    async def is_in_use(self, place: ui.element) -> bool:
        """The user has selected text there, or works in it, and would lose that if it were drawn anew."""
        try:
            return bool(await self.tab.run_javascript(f"shed.isInUse({place.id})", timeout=5))
        except TimeoutError:
            return True

    def go(self, address: str, *, new_tab: bool = False) -> None:
        self.tab.open(address, new_tab)

    def toast(self, message: str, *, is_error: bool = False) -> None:
        if not self.tab.is_deleted:
            self.tab.run_javascript(f"shed.toast({json.dumps(message)}, {json.dumps(is_error)})")

    def show_error(self, error: Exception) -> None:
        self.toast(describe_error(error), is_error=True)

    def _take_drafts(self, drafts: str) -> None:
        if not self.drafts.done():
            self.drafts.set_result(json.loads(drafts))

    def _shut_out(self) -> None:
        """The page is emptied here, and not only asked to leave, so that its terminals and streams end."""
        if not self._is_leaving and not self.tab.is_deleted:
            self._is_leaving = True
            self.tab.layout.clear()
            self.tab.run_javascript("location.reload()")

    def _close(self) -> None:
        self._client.close()
        _THREADS.submit(shutil.rmtree, self.folder, ignore_errors=True)


def scopes(client: Client) -> tuple[list[str], list[str]]:
    """The names of the tenants, and of the chosen one's projects."""
    return [each.name for each in client.tenants.list().items], [each.name for each in client.projects.list().items]


def describe_error(error: Exception) -> str:
    if isinstance(error, TrainshedError):
        return error.message
    return "The console failed unexpectedly. The server's log has the details."
