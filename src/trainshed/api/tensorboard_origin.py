"""TensorBoard's own origin. Its pages show what jobs wrote, so a browser must keep them apart from the console's."""

import asyncio
from collections.abc import Awaitable, Callable
from urllib.parse import urlsplit

from fastapi import FastAPI
from starlette.requests import HTTPConnection

from trainshed.api import tensorboard_pages
from trainshed.api.app import bare_app
from trainshed.services.context import Context
from trainshed.spec.network import is_loopback


class TensorBoardOrigin:
    """A second port, opened when it is first needed; or the host name of `tensorboard_url`, on either port."""

    def __init__(self, ctx: Context, open_port: Callable[[], Awaitable[int]]) -> None:
        self._settings, self._open_port = ctx.settings, open_port
        self._host = urlsplit((ctx.settings.tensorboard_url or "").lower()).netloc
        self._port: int | None = None
        self._opening = asyncio.Lock()
        self.pages: FastAPI = bare_app(ctx)
        self.pages.include_router(tensorboard_pages.router)

    def is_meant(self, request: HTTPConnection) -> bool:
        by_name = bool(self._host) and request.headers.get("host", "").lower() == self._host
        return by_name or request.scope["server"][1] == self._port

    async def url(self, request: HTTPConnection) -> str:
        """As the one who sent this request to the API can reach it."""
        settings = self._settings
        async with self._opening:
            if self._port is None and (settings.tensorboard_url is None or settings.tensorboard_port is not None):
                self._port = await self._open_port()
        host = request.url.hostname or ""
        if settings.tls_cert and request.url.scheme == "http" and host != "localhost" and is_loopback(host):
            host = urlsplit(settings.public_url or "").hostname or host  # the certificate is for that name
        scheme = "https" if settings.tls_cert else "http"
        return settings.tensorboard_url or f"{scheme}://{f'[{host}]' if ':' in host else host}:{self._port}"
