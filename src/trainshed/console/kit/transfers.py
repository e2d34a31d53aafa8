"""Files between the browser and the SDK. They are streamed, and a download is never shown as a page."""

import inspect
import itertools
import json
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from urllib.parse import quote

import anyio
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse, StreamingResponse
from nicegui import ui
from starlette.requests import ClientDisconnect

from trainshed.client.client import Client
from trainshed.console.guard import own_page
from trainshed.console.kit.visit import Visit
from trainshed.console.sessions import browser_of
from trainshed.spec.errors import InvalidInput, TooLarge, TrainshedError
from trainshed.spec.locations import is_plain_path
from trainshed.spec.roles import Role
from trainshed.spec.units import describe_size

router = APIRouter(prefix="/transfer/{page_id}")

_GONE = "The page that this belongs to has been closed. Reload it, and try again."


async def download(visit: Visit, filename: str, fetch: Callable[[Client], Iterable[bytes]]) -> None:
    """A refusal is raised here, before the browser is sent for the file. The download outlasts the page."""

    def chunks() -> Iterator[bytes]:
        with visit.new_client() as client:
            yield from fetch(client)

    rest = chunks()
    first = await visit.call(lambda _: next(rest, b""))
    headers = {
        "Content-Disposition": f"attachment; filename*=UTF-8''{quote(filename, safe='', errors='replace')}",
        "Content-Security-Policy": "sandbox; default-src 'none'",
    }
    response = StreamingResponse(itertools.chain([first], rest), 200, headers, "application/octet-stream")
    visit.tab.storage[key := secrets.token_hex(16)] = response
    visit.tab.run_javascript(f"shed.download({json.dumps(f'/transfer/{visit.tab.id}/{key}')})")


class Upload(ui.element):
    """A place to drop or choose a file, or a `folder`. `on_ready`, plain or async, gets its path, to give to the SDK.

    It is also in `path`, and lasts until another is chosen or the page is closed.
    """

    def __init__(
        self, visit: Visit, label: str, on_ready: Callable[[Path], object], *, accept: str = "", folder: bool = False
    ) -> None:
        super().__init__("shed-upload")
        self._visit, self._on_ready = visit, on_ready
        self._root, self._batch, self._size_bytes = visit.folder / str(self.id), "", 0
        self.path: Path | None = None
        url = f"/transfer/{visit.tab.id}/{self.id}"
        self.props.update(label=label, accept=accept, folder=folder, url=url, limit=visit.me.max_upload_bytes)
        self.on("ready", self._finish)

    async def receive(self, request: Request, batch: str, name: str) -> None:
        limit = self._visit.me.max_upload_bytes
        if not self._visit.may(Role.MEMBER):
            raise InvalidInput("As a viewer you may not upload files. That needs the role member.")
        if not is_plain_path(name):
            raise InvalidInput(f"{name[:100]!r} cannot be a file's name. Rename it.")
        await self._visit.call(Client.whoami)  # the session may have been revoked
        if batch != self._batch:
            self._batch, self._size_bytes, self.path = batch, 0, None
            await run_in_threadpool(shutil.rmtree, self._root, ignore_errors=True)
        await anyio.Path(self._root, name).parent.mkdir(parents=True, exist_ok=True)
        async with await anyio.open_file(self._root / name, "wb") as file:
            async for chunk in request.stream():
                self._size_bytes += len(chunk)
                if self._size_bytes > limit:
                    raise TooLarge(f"The server takes at most {describe_size(limit)}. Compress it.")
                await file.write(chunk)
        self.path = self._root / name.partition("/")[0]

    async def _finish(self) -> None:
        if self.path is not None and inspect.iscoroutine(result := self._on_ready(self.path)):
            await result


@router.get("/{key}")
async def send_file(request: Request, page_id: str, key: str) -> Response:
    page = own_page(browser_of(request), page_id)
    response: Response | None = None if page is None else page.storage.pop(key, None)
    if response is None:
        return PlainTextResponse(_GONE, 404)
    try:
        with Client(browser_of(request).target()) as client:
            await run_in_threadpool(client.whoami)  # the session may have been revoked since the file was opened
    except TrainshedError as error:
        return PlainTextResponse(error.message, error.http_status)
    return response


@router.put("/{element_id}")
async def receive_file(request: Request, page_id: str, element_id: int, batch: str, name: str) -> Response:
    page = own_page(browser_of(request), page_id)
    if page is None or not isinstance(upload := page.elements.get(element_id), Upload):
        return PlainTextResponse(_GONE, 404)
    try:
        await upload.receive(request, batch, name)
    except TrainshedError as error:
        return PlainTextResponse(error.message, error.http_status)
    except ClientDisconnect:
        return PlainTextResponse("The upload was cut off.", 400)
    except OSError as error:
        return PlainTextResponse(f"The server cannot store it: {error.strerror}.", 507)
    return Response(status_code=204)
