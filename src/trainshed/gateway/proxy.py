"""Carries one request or one WebSocket to the console and back. Nothing is held whole."""

import asyncio
from contextlib import suppress

import httpx
from starlette.requests import ClientDisconnect, Request
from starlette.responses import StreamingResponse
from starlette.types import Send
from starlette.websockets import WebSocket, WebSocketDisconnect

# The server adds its own of these.
_NOT_RETURNED = (b"connection", b"date", b"server", b"transfer-encoding")


class NoAnswer(Exception):
    """The console did not begin an answer, so another can still be given."""


async def pass_request(socket_path: str, request: Request, target: bytes, headers: dict[str, str], send: Send) -> None:
    content = None if request.method in ("GET", "HEAD") else request.stream()
    raw = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
    raw = raw if content else [pair for pair in raw if pair[0] != b"content-length"]
    # Without `verify`, each request would load the system's certificates, for a socket that has no TLS.
    async with httpx.AsyncHTTPTransport(uds=socket_path, verify=False) as transport:
        try:
            sent = httpx.Request(
                request.method, "http://console", headers=raw, content=content, extensions={"target": target}
            )
            reply = await transport.handle_async_request(sent)
        except ClientDisconnect:
            return
        except httpx.HTTPError as error:
            raise NoAnswer from error
        response = StreamingResponse(reply.aiter_raw(), reply.status_code)
        response.raw_headers = [pair for pair in reply.headers.raw if pair[0].lower() not in _NOT_RETURNED]
        # An answer that is left unfinished closes the connection, so a browser sees that a download broke off.
        with suppress(ClientDisconnect, httpx.HTTPError):
            await response(request.scope, request.receive, send)


async def pass_socket(socket_path: str, browser: WebSocket, target: bytes, headers: dict[str, str]) -> None:
    # Imported late, since a server whose console nobody opens does not need it.
    from websockets.asyncio.client import unix_connect
    from websockets.exceptions import WebSocketException

    try:
        console = await unix_connect(
            socket_path,
            f"ws://console{target.decode('latin-1')}",
            additional_headers=headers,
            compression=None,
            max_size=None,
            open_timeout=60,
            ping_interval=None,
        )
    except (OSError, EOFError, ValueError, WebSocketException) as error:
        raise NoAnswer from error

    async def inwards() -> None:
        while (message := await browser.receive())["type"] == "websocket.receive":
            await console.send(message["bytes"] if message.get("text") is None else message["text"])

    async def outwards() -> None:
        async for data in console:
            await (browser.send_text(data) if isinstance(data, str) else browser.send_bytes(data))

    async with console:
        await browser.accept()
        tasks = [asyncio.create_task(direction()) for direction in (inwards, outwards)]
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
    with suppress(RuntimeError, WebSocketDisconnect):  # the browser may be the one that left
        await browser.close()
