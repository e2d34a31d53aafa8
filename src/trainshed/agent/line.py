"""Messages over a Unix socket: between a supervisor and its container's init, and to and from a terminal.

It runs in images too, so it keeps to Python 3.8. Replicas outlive upgrades, so a kind never changes its meaning.
"""

from __future__ import annotations

import array
import contextlib
import enum
import json
import os
import socket
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

HEADER = struct.Struct("!BI")
MAX_PAYLOAD_BYTES = 2**23
_DESCRIPTOR_BYTES = array.array("i").itemsize


class Kind(enum.IntEnum):
    #: What to run, as JSON. For an init, it comes with the descriptor for the command's output.
    RUN = 1
    STARTED = 2
    #: The command could not be run. JSON.
    FAILED = 3
    #: The exit code, as JSON.
    EXITED = 4
    #: To an init: stop the processes gracefully.
    TERMINATE = 5
    #: From an init: no process is left. How many had to be told, as JSON.
    EMPTY = 6
    #: To an init, with the descriptor of a terminal's connection.
    TERMINAL = 7
    #: To an init: end the terminals.
    HANG_UP = 8
    #: Bytes. None at all mean the end of the input.
    INPUT = 9
    OUTPUT = 10
    ERRORS = 11
    #: Rows and columns, as JSON.
    RESIZE = 12
    #: To an init: ask the Pythons for their stacks. From it: their answers, as JSON.
    STACKS = 13


def encode(kind: Kind, content: object = b"") -> bytes:
    """Anything but bytes is sent as JSON."""
    payload = content if isinstance(content, bytes) else json.dumps(content).encode()
    return HEADER.pack(kind, len(payload)) + payload


class Line:
    def __init__(self, connection: socket.socket, *, takes_descriptors: bool = False) -> None:
        self.connection = connection
        #: Those that came with the messages, in their order.
        self.descriptors: list[int] = []
        self._space = socket.CMSG_SPACE(_DESCRIPTOR_BYTES) if takes_descriptors else 0
        self._buffer = bytearray()

    def send(self, kind: Kind, content: object = b"", descriptor: int | None = None) -> None:
        data = encode(kind, content)
        if descriptor is not None:
            rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [descriptor]))
            data = data[self.connection.sendmsg([data], [rights]) :]
        if data:
            self.connection.sendall(data)

    def receive(self) -> list[tuple[int, bytes]]:
        """Reads once, and returns the messages that are whole. Raises EOFError when the line is closed or broken."""
        try:
            data, extras, _, _ = self.connection.recvmsg(2**16, self._space, socket.MSG_CMSG_CLOEXEC)
        except OSError:
            raise EOFError from None
        if not data:
            raise EOFError
        self.descriptors += [descriptor for _, _, rights in extras for descriptor in array.array("i", rights)]
        self._buffer += data
        messages = []
        while len(self._buffer) >= HEADER.size:
            kind, size = HEADER.unpack_from(self._buffer)
            if size > MAX_PAYLOAD_BYTES:
                raise EOFError
            if len(self._buffer) < HEADER.size + size:
                break
            messages.append((kind, bytes(self._buffer[HEADER.size : HEADER.size + size])))
            del self._buffer[: HEADER.size + size]
        return messages


def describe_failure(error: Exception) -> dict[str, Any]:
    """For FAILED."""
    return {"errno": getattr(error, "errno", None), "filename": getattr(error, "filename", None), "text": str(error)}


def read_failure(payload: bytes) -> Exception:
    try:
        failure = json.loads(payload)
        if failure["filename"] is None:
            return ValueError(str(failure["text"])[:500])
        return OSError(failure["errno"], os.strerror(failure["errno"]), str(failure["filename"]))
    except (ValueError, LookupError, TypeError, OverflowError, RecursionError):
        return ValueError("no reason was given")


def listen(path: Path) -> socket.socket:
    listener = socket.socket(socket.AF_UNIX)
    with _short_name(path) as name:
        listener.bind(name)
    path.chmod(0o600)
    listener.listen()
    listener.setblocking(False)
    return listener


def connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        with _short_name(path) as name:
            connection.connect(name)
    except OSError:
        connection.close()
        raise
    return connection


@contextlib.contextmanager
def _short_name(path: Path) -> Iterator[str]:
    """A socket's path may have only 107 bytes."""
    folder = os.open(path.parent, os.O_PATH)
    try:
        yield f"/proc/self/fd/{folder}/{path.name}"
    finally:
        os.close(folder)
