"""What every request passes: it needs a session, a page answers only to the session that opened it, and each answer
carries the policy for browsers. The gateway has checked host and origin already."""

import re
from collections.abc import Callable
from typing import Any

from nicegui import Client, core
from nicegui import __version__ as nicegui_version
from starlette.datastructures import MutableHeaders
from starlette.requests import HTTPConnection
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from trainshed.console import addresses
from trainshed.console.sessions import Browser, Sessions, browser_of
from trainshed.console.sign_in import to_sign_in
from trainshed.spec.console import ENTRANCE

_OPEN_PAGES = (addresses.SIGN_IN, addresses.SIGN_OUT, ENTRANCE)
_OPEN_FILES = re.compile(
    rf"/static/\w+/console\.(css|js)|/_nicegui/{re.escape(nicegui_version)}/static/fonts[\w/]*\.\w+"
)
# NiceGUI's own uploads and its socket's fallback to polling ask nobody whose page they serve.
_CLOSED_FOLDERS = ("/_nicegui/client/", "/_nicegui/auto/", "/_nicegui_ws")
# Vue compiles templates in the browser, which takes `eval`.
_POLICY = (
    "default-src 'self'; script-src 'self' 'nonce-{nonce}' 'unsafe-eval'; style-src 'self' 'unsafe-inline'; "
    "img-src 'self' data: blob:; object-src 'none'; base-uri 'none'; form-action 'self'; frame-src 'none'; "
    "frame-ancestors 'none'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
}


class Guard:
    def __init__(self, app: ASGIApp, sessions: Sessions) -> None:
        self._app, self._sessions = app, sessions

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        request = HTTPConnection(scope)
        browser = request.state.browser = Browser(self._sessions, request)
        if scope["type"] == "websocket":
            if browser.login is None:
                return await send({"type": "websocket.close"})
            page_ids = request.query_params.getlist("client_id")
            if len(page_ids) != 1 or own_page(browser, page_ids[0]) is None:
                # As for a page from before a restart: the handshake fails, and the browser loads the page anew.
                scope["query_string"] = b"EIO=4&transport=websocket&implicit_handshake=true&client_id=gone"
            return await self._app(scope, receive, send)

        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in {**_HEADERS, "Content-Security-Policy": _POLICY.format(nonce=browser.nonce)}.items():
                    headers.setdefault(name, value)
                for cookie in browser.new_cookies:
                    headers.append("Set-Cookie", cookie)
            await send(message)

        answer, path = self._app, scope["path"]
        if path.startswith(_CLOSED_FOLDERS):
            answer = PlainTextResponse("Not found.\n", 404)
        elif browser.login is None and path not in _OPEN_PAGES and not _OPEN_FILES.fullmatch(path):
            answer = to_sign_in(request, browser.setup.prefix)
        return await answer(scope, receive, send_with_policy)


def own_page(browser: Browser, page_id: str) -> Client | None:
    page = Client.instances.get(page_id)
    if page is None or browser.login is None or browser_of(page.request).login != browser.login:
        return None
    return page


def bind_messages_to_their_sockets() -> None:
    """NiceGUI hands a message to whichever page it names. Here that must be the page which the socket belongs to."""

    def bound(handle: Callable[[str, dict[str, Any]], None]) -> Callable[[str, dict[str, Any]], None]:
        def handle_if_own(socket_id: str, message: dict[str, Any]) -> None:
            if message.get("client_id") in core.sio.rooms(socket_id):
                handle(socket_id, message)

        return handle_if_own

    for kind in ("event", "javascript_response", "ack", "log"):
        core.sio.on(kind, bound(core.sio.handlers["/"][kind]))
