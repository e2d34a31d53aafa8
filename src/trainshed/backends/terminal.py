"""The server's end of a terminal in a replica."""

import asyncio
import contextlib
import json
import socket
from dataclasses import dataclass
from typing import Self

from trainshed.agent.line import HEADER, MAX_PAYLOAD_BYTES, Kind, encode, read_failure
from trainshed.agent.start_errors import explain_start_error
from trainshed.spec.errors import Conflict, InvalidInput
from trainshed.spec.terminal import ShellRequest, Size


@dataclass(frozen=True)
class Printed:
    data: bytes
    is_error: bool


class Terminal:
    """Closing it ends the shell and all that the shell started. The other end is within the job's reach."""

    def __init__(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        self._reader, self._writer = reader, writer

    @classmethod
    async def start(cls, connection: socket.socket, request: ShellRequest) -> Self:
        """`connection` is from `Backend.open_terminal`. Returns once the command runs."""
        terminal = cls(*await asyncio.open_connection(sock=connection))
        try:
            screen = request.screen and request.screen.model_dump()
            await terminal._send(Kind.RUN, {"argv": request.command, "screen": screen})
            kind, payload = await terminal._receive()
            if kind != Kind.STARTED:
                error = read_failure(payload)
                folder = getattr(error, "filename", None)
                message, _ = explain_start_error(
                    error, request.command[0], "" if folder == request.command[0] else folder
                )
                raise InvalidInput(message, code="cannot_run", field="command")
        except BaseException:
            terminal.close()
            raise
        return terminal

    async def write(self, data: bytes) -> None:
        """No bytes at all end the input."""
        for start in range(0, len(data) or 1, 2**16):
            await self._send(Kind.INPUT, data[start : start + 2**16])

    async def resize(self, size: Size) -> None:
        await self._send(Kind.RESIZE, size.model_dump())

    async def read(self) -> Printed | int:
        """At last, the exit code."""
        kind, payload = await self._receive()
        if kind in (Kind.OUTPUT, Kind.ERRORS):
            return Printed(payload, kind == Kind.ERRORS)
        if kind == Kind.EXITED and payload.isdigit() and len(payload) <= 3:
            return int(json.loads(payload))
        raise _gone()

    def close(self) -> None:
        self._writer.transport.abort()

    async def _send(self, kind: Kind, content: object) -> None:
        with contextlib.suppress(OSError):  # reading tells how it ended
            if not self._writer.is_closing():
                self._writer.write(encode(kind, content))
                await self._writer.drain()

    async def _receive(self) -> tuple[int, bytes]:
        with contextlib.suppress(EOFError, OSError):
            kind, size = HEADER.unpack(await self._reader.readexactly(HEADER.size))
            if size <= MAX_PAYLOAD_BYTES:
                return kind, await self._reader.readexactly(size)
        raise _gone()


def _gone() -> Conflict:
    return Conflict("The shell was closed, as its replica is ending.", code="replica_ended")
