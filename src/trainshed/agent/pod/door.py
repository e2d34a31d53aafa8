"""The port through which the server opens terminals in a pod. A Unix socket would not cross machines."""

import contextlib
import hmac
import os
import socket
from functools import partial

from trainshed.agent.pod.places import CHALLENGE_BYTES, TERMINAL_PORT, answer_to
from trainshed.agent.pump import Pump
from trainshed.agent.tree import Tree

_MAX_WAITING = 16


class NetworkDoor:
    """Any pod can knock, so a caller must prove that it knows the key. Nothing here waits for a caller."""

    def __init__(self, key: str, pump: Pump, tree: Tree) -> None:
        self._key, self._pump, self._tree = key, pump, tree
        self._listener: socket.socket | None = None
        #: Each caller's challenge and its answer so far, oldest first.
        self._waiting: dict[socket.socket, tuple[bytes, bytearray]] = {}
        with contextlib.suppress(OSError):  # the job runs all the same
            has_both = socket.has_dualstack_ipv6()
            family = socket.AF_INET6 if has_both else socket.AF_INET
            self._listener = socket.create_server(("", TERMINAL_PORT), family=family, dualstack_ipv6=has_both)
            self._listener.setblocking(False)
            pump.watch(self._listener.fileno(), self._challenge)

    def close(self) -> None:
        """Ends the open terminals too."""
        if self._listener is not None:
            for each in (self._listener, *self._waiting):
                self._let_go(each).close()
            self._listener = None
            self._tree.hang_up()

    def _challenge(self) -> None:
        with contextlib.suppress(OSError):
            if self._listener is None:
                return
            caller, challenge = self._listener.accept()[0], os.urandom(CHALLENGE_BYTES)
            caller.setblocking(False)
            caller.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            caller.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            caller.send(challenge)
            if len(self._waiting) >= _MAX_WAITING:
                self._let_go(next(iter(self._waiting))).close()
            self._waiting[caller] = challenge, bytearray()
            self._pump.watch(caller.fileno(), partial(self._hear, caller))

    def _hear(self, caller: socket.socket) -> None:
        if caller not in self._waiting:
            return
        challenge, answer = self._waiting[caller]
        expected, data = answer_to(challenge, self._key), b""
        with contextlib.suppress(OSError):
            answer += (data := caller.recv(len(expected) - len(answer)))
        if hmac.compare_digest(answer, expected):
            self._tree.open_terminal(self._let_go(caller))
        elif not data or len(answer) == len(expected):
            self._let_go(caller).close()

    def _let_go(self, connection: socket.socket) -> socket.socket:
        self._pump.forget(connection.fileno())
        self._waiting.pop(connection, None)
        return connection
