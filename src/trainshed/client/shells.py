"""Shells inside running replicas."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

from trainshed.client.connection import Connection, Disconnected
from trainshed.client.jobs import job_path
from trainshed.spec.errors import InvalidInput, error_class
from trainshed.spec.parse import parse_input
from trainshed.spec.terminal import Screen, ShellRequest, ShellState, Size, Stream

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

_CHUNK_BYTES = 2**16


@dataclass(frozen=True)
class ShellResult:
    replica: str
    exit_code: int
    output: bytes
    errors: bytes


class Shell:
    """One thread may read while another writes. Closing it ends the shell and all that the shell started."""

    def __init__(self, websocket: "ClientConnection", request: ShellRequest) -> None:
        self._websocket = websocket
        self._send(request.model_dump_json())
        self.replica = _read_state(self._receive()).replica
        #: Set once `read` has come to its end.
        self.exit_code: int | None = None

    def read(self) -> Iterator[tuple[Stream, bytes]]:
        """What the command prints, until it ends. Raises Conflict if the replica ends first."""
        while isinstance(message := self._receive(), bytes):
            if message[1:] and message[0] in (Stream.OUTPUT, Stream.ERRORS):
                yield Stream(message[0]), message[1:]
        self.exit_code = _read_state(message).exit_code

    def write(self, data: bytes) -> None:
        for start in range(0, len(data), _CHUNK_BYTES):
            self._send(bytes([Stream.INPUT]) + data[start : start + _CHUNK_BYTES])

    def end_input(self) -> None:
        self._send(bytes([Stream.INPUT]))

    def resize(self, rows: int, columns: int) -> None:
        self._send(parse_input(Size, {"rows": rows, "columns": columns}).model_dump_json())

    def close(self) -> None:
        self._websocket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _send(self, message: str | bytes) -> None:
        from websockets.exceptions import ConnectionClosed

        with contextlib.suppress(ConnectionClosed):  # reading tells how it ended
            self._websocket.send(message)

    def _receive(self) -> str | bytes:
        from websockets.exceptions import ConnectionClosed

        try:
            return self._websocket.recv()
        except ConnectionClosed:
            raise Disconnected(
                "The connection to the server was lost, which ends the shell. The job carries on."
            ) from None


class Shells:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def open(
        self,
        job_id: str,
        command: Sequence[str] = ("bash",),
        *,
        replica: str | None = None,
        screen: Screen | None = None,
    ) -> Shell:
        """Runs `command` in a running replica, the first by default. With `screen` it has a terminal."""
        if isinstance(command, str):
            raise InvalidInput("command: give the program and its arguments as a list.", field="command")
        request = parse_input(ShellRequest, {"command": list(command), "screen": screen and screen.model_dump()})
        websocket = self._connection.open_socket(f"{job_path(job_id)}/shell", {"replica": replica})
        try:
            return Shell(websocket, request)
        except BaseException:
            websocket.close()
            raise

    def run(self, job_id: str, command: Sequence[str], *, replica: str | None = None) -> ShellResult:
        """Runs `command` with no input, and waits for its end."""
        printed = {Stream.OUTPUT: bytearray(), Stream.ERRORS: bytearray()}
        with self.open(job_id, command, replica=replica) as shell:
            shell.end_input()
            for stream, data in shell.read():
                printed[stream] += data
        return ShellResult(shell.replica, shell.exit_code or 0, *map(bytes, printed.values()))


def _read_state(message: str | bytes) -> ShellState:
    state = ShellState.model_validate_json(message)
    if state.error is not None:
        raise error_class(state.status)(state.error.message, code=state.error.code, field=state.error.field)
    return state
