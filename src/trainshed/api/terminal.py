"""A shell in a running replica, over a WebSocket. `spec.terminal` has the messages."""

import asyncio
import contextlib
import json
from collections.abc import Callable
from typing import Any

from fastapi import APIRouter, WebSocket, WebSocketDisconnect
from fastapi.concurrency import run_in_threadpool

from trainshed.api.requests import identify_socket
from trainshed.backends.terminal import Printed, Terminal
from trainshed.services import terminals
from trainshed.services.context import Context
from trainshed.spec.errors import InvalidInput, TrainshedError
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import ErrorDetail
from trainshed.spec.terminal import ShellRequest, ShellState, Size, Stream

router = APIRouter()

_REQUEST_SECONDS = 30.0
_RECHECK_SECONDS = 5.0


@router.websocket("/jobs/{job_id}/shell")
async def open_shell(websocket: WebSocket, job_id: str, replica: str | None = None) -> None:
    """What is refused before the handshake gets an ordinary HTTP error."""
    ctx: Context = websocket.app.state.ctx
    caller = await run_in_threadpool(identify_socket, websocket)
    replica, connection = await run_in_threadpool(terminals.open_terminal, ctx, caller, job_id, replica)
    state = ShellState(replica=replica)
    with connection, contextlib.suppress(WebSocketDisconnect, TimeoutError):
        await websocket.accept()
        try:
            request = parse_input(ShellRequest, await asyncio.wait_for(_receive(websocket), _REQUEST_SECONDS))
            with contextlib.closing(await Terminal.start(connection, request)) as terminal:
                await websocket.send_text(state.model_dump_json())
                exit_code = await _relay(
                    websocket, terminal, lambda: terminals.check_access(ctx, identify_socket(websocket), job_id)
                )
            state = ShellState(replica=replica, exit_code=exit_code)
        except TrainshedError as error:
            message = error.message.encode(errors="replace").decode()
            detail = ErrorDetail(code=error.code, message=message, field=error.field)
            state = ShellState(replica=replica, error=detail, status=error.http_status)
        await websocket.send_text(state.model_dump_json())
        await websocket.close()


async def _relay(websocket: WebSocket, terminal: Terminal, check_access: Callable[[], None]) -> int:
    async def pass_output() -> int:
        while isinstance(item := await terminal.read(), Printed):
            await websocket.send_bytes(bytes([Stream.ERRORS if item.is_error else Stream.OUTPUT]) + item.data)
        return item

    async def pass_input() -> int:
        while True:
            if not isinstance(message := await _receive(websocket), bytes):
                await terminal.resize(parse_input(Size, message))
            elif message[:1] == bytes([Stream.INPUT]):
                await terminal.write(message[1:])

    async def keep_checking() -> int:
        """A shell does not outlast its token. And where input is backed up, only sending shows that the client went."""
        while True:
            await asyncio.sleep(_RECHECK_SECONDS)
            await run_in_threadpool(check_access)
            await websocket.send_bytes(bytes([Stream.OUTPUT]))

    tasks = [asyncio.create_task(work()) for work in (pass_output, pass_input, keep_checking)]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        return done.pop().result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def _receive(websocket: WebSocket) -> Any:
    """Bytes, or what a text message holds."""
    message = await websocket.receive()
    if message["type"] == "websocket.disconnect":
        raise WebSocketDisconnect
    if message.get("text") is None:
        return message["bytes"]
    try:
        return json.loads(message["text"])
    except (ValueError, RecursionError):
        raise InvalidInput("A text message must be JSON. Send input as a binary one.", code="invalid_json") from None
