"""Gives each request to the API, to TensorBoard's pages or to the console."""

import hmac
import logging
from urllib.parse import urlsplit

from fastapi import FastAPI
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse
from starlette.routing import Route
from starlette.types import Receive, Scope, Send
from starlette.websockets import WebSocket

from trainshed.api import monitoring
from trainshed.api.addresses import caller_address, vouch_for
from trainshed.api.tensorboard_origin import TensorBoardOrigin
from trainshed.gateway.origins import Origins
from trainshed.gateway.process import ConsoleProcess
from trainshed.gateway.proxy import NoAnswer, pass_request, pass_socket
from trainshed.services.context import Context
from trainshed.spec.console import VISITOR_HEADER, ConsoleSetup

logger = logging.getLogger(__name__)

_API_PATHS = ("/api/", *(f"{route.path}/" for route in monitoring.router.routes if isinstance(route, Route)))
_PASSED_ON = ("accept-encoding", "content-length", "content-type", "cookie", "referer")
_UNKNOWN_HOST = "This server does not know itself by that name. An administrator can set `public_url` to this address."


class Front:
    def __init__(self, ctx: Context, api: FastAPI, boards: TensorBoardOrigin, api_url: str, owner_token: str) -> None:
        self._ctx, self._api, self._boards = ctx, api, boards
        api.state.tensorboard_origin = boards
        self._origins = Origins(ctx.settings)
        self._prefix = urlsplit(ctx.settings.public_url or "").path
        key = hmac.new(owner_token.encode(), b"console sessions", "sha256").hexdigest()
        setup = ConsoleSetup(api_url, str(ctx.home.console), self._prefix, key)
        self._console = ConsoleProcess(setup, ctx.settings.console_idle_timeout.total_seconds())

    def close(self) -> None:
        self._console.close()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "lifespan" and self._boards.is_meant(HTTPConnection(scope)):
            await self._boards.pages(scope, receive, send)
        elif scope["type"] == "lifespan" or f"{scope['path']}/".startswith(_API_PATHS):
            await self._api(scope, receive, send)
        elif (refusal := await self._show_console(scope, receive, send)) is not None:
            if scope["type"] == "websocket":
                await send({"type": "websocket.close"})
            else:
                await PlainTextResponse(f"{refusal[1]}\n", refusal[0])(scope, receive, send)

    async def _show_console(self, scope: Scope, receive: Receive, send: Send) -> tuple[int, str] | None:
        request = HTTPConnection(scope)
        if not self._origins.is_our_host(request):
            return 421, _UNKNOWN_HOST
        if not self._origins.is_from_our_pages(request):
            return 403, "The console takes this request only from its own pages. Behind a proxy, set `public_url`."
        headers = {name: request.headers[name] for name in _PASSED_ON if name in request.headers} | {
            VISITOR_HEADER: vouch_for(self._ctx, caller_address(self._ctx, request)),
            "x-forwarded-host": request.headers["host"],
            "x-forwarded-prefix": self._prefix,
            "x-forwarded-proto": "https" if self._origins.is_encrypted(request) else "http",
        }
        target = self._target(scope)
        try:
            async with self._console.in_use() as socket_path:
                if scope["type"] == "websocket":
                    await pass_socket(socket_path, WebSocket(scope, receive, send), target, headers)
                else:
                    await pass_request(socket_path, Request(scope, receive), target, headers, send)
        except (NoAnswer, OSError) as error:
            if isinstance(error, OSError):
                logger.error("The console cannot be started: %s", error)
            return 502, "The console did not answer. Reload the page; if that does not help, see the server's log."
        return None

    def _target(self, scope: Scope) -> bytes:
        """Pages link to addresses under the prefix, which a proxy may or may not have taken off."""
        path: bytes = scope["raw_path"]
        if (path + b"/").startswith(f"{self._prefix}/".encode()):
            path = path.removeprefix(self._prefix.encode()) or b"/"
        return path + b"?" + scope["query_string"] if scope["query_string"] else path
