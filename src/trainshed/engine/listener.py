"""An inference job's listener, which only the server talks to.

A connection carries one request, as a line of JSON with the job's secret. The replies are lines of JSON too:
`prompt_tokens`, then pieces of `text`, then `finish_reason` with `completion_tokens`; or at any point an `error`.
Closing the connection ends the answer. Jobs outlive upgrades of the server, so a key never changes its meaning.
"""

import contextlib
import json
import secrets
import selectors
import socket
import socketserver
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from .errors import JobError
from .output import say

_MAX_REQUEST_BYTES = 2**23
_PATIENCE_SECONDS = 30


class Refusal(Exception):
    """The request cannot be answered, through no fault of the service."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code


class Asker:
    """The other end of a connection."""

    def __init__(self, connection: socket.socket) -> None:
        self._connection = connection

    def send(self, **reply: object) -> None:
        self._connection.sendall(json.dumps(reply).encode() + b"\n")

    def check(self) -> None:
        """Raises ConnectionError if it has left. It sends nothing after its request, so all news is of that."""
        with selectors.PollSelector() as selector:
            selector.register(self._connection, selectors.EVENT_READ)
            if selector.select(0):
                raise ConnectionAbortedError


Responder = Callable[[Mapping[str, Any], Asker], None]


class Listener(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, host: str, port: int, secret: str) -> None:
        """Takes the port at once, so that nobody else can while the models load."""
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise JobError(
                f"Cannot listen on port {port}: {error.strerror}. Start the job again.", cause="port_in_use"
            ) from error
        self._secret = secret.encode()
        self._lock = threading.Lock()
        self._open_requests = 0
        self._idle_since = 0.0

    def serve_until_idle(self, respond: Responder, idle_seconds: float, on_idle: Callable[[], None]) -> None:
        """`on_idle` is called about once a second while there is nothing to answer."""
        self._respond, self._idle_since, self.timeout = respond, time.monotonic(), 1
        while True:
            self.handle_request()
            with self._lock:
                if self._open_requests:
                    continue
                if time.monotonic() >= self._idle_since + idle_seconds:
                    return
            on_idle()

    def answer(self, line: bytes, asker: Asker) -> None:
        try:
            request = json.loads(line)
            is_known = secrets.compare_digest(request["secret"].encode(), self._secret)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            is_known = False
        if not is_known:
            asker.send(error="unauthorized", message="This port answers only the Trainshed server.")
            return
        with self._busy():
            try:
                self._respond(request, asker)
            except Refusal as refusal:
                asker.send(error=refusal.code, message=str(refusal))
            except (ConnectionError, TimeoutError):
                raise
            except Exception as error:  # such as a full GPU, which the next request may well not meet
                say(message := f"An answer failed. {type(error).__name__}: {str(error)[:500]}")
                asker.send(error="generation_failed", message=message)

    @contextlib.contextmanager
    def _busy(self) -> Iterator[None]:
        with self._lock:
            self._open_requests += 1
        try:
            yield
        finally:
            with self._lock:
                self._open_requests -= 1
                self._idle_since = time.monotonic()


class _Handler(socketserver.StreamRequestHandler):
    server: Listener
    timeout = _PATIENCE_SECONDS
    disable_nagle_algorithm = True

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            self.server.answer(self.rfile.readline(_MAX_REQUEST_BYTES), Asker(self.connection))
