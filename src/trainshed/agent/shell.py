"""Terminals in a replica. Each has a keeper: a process that runs the shell, relays its bytes, and clears up after it.

It runs in images too, so it keeps to Python 3.8.
"""

from __future__ import annotations

import contextlib
import fcntl
import gc
import json
import os
import select
import signal
import socket
import struct
import subprocess
import termios
from collections.abc import Callable, Mapping
from typing import Any

from trainshed.agent import processes
from trainshed.agent.line import Kind, Line, describe_failure

_TICK_MS = 100
_CHUNK_BYTES = 2**16
#: What is read after the command has ended. A pipe holds no more, and a writer that is left must not go on for ever.
_LAST_BYTES = 2**20


class Terminals:
    """Belongs to the process that collects the replica's children."""

    def __init__(self, env: Mapping[str, str], cwd: str, enter: Callable[[], None] = lambda: None) -> None:
        """`enter` takes a new keeper into the replica."""
        self._env, self._cwd, self._enter = env, cwd, enter
        self._connections: dict[int, socket.socket] = {}

    def open(self, connection: socket.socket) -> None:
        try:
            pid = os.fork()
        except OSError:
            connection.close()
            return
        if pid == 0:
            try:
                self._keep(Line(connection))
            finally:
                os._exit(0)
        self._connections[pid] = connection

    def collected(self, pid: int) -> None:
        if pid in self._connections:
            self._connections.pop(pid).close()

    def hang_up(self) -> None:
        for connection in self._connections.values():
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def _keep(self, line: Line) -> None:
        _let_go_of_all_but(line.connection.fileno())
        line.connection.setblocking(True)
        messages: list[tuple[int, bytes]] = []
        while not messages:
            messages = line.receive()
        try:
            self._enter()
            with contextlib.suppress(NotImplementedError):
                processes.adopt_orphans()
            shell = _Shell(line, json.loads(messages[0][1]), self._env, self._cwd)
        except (OSError, ValueError) as error:
            line.send(Kind.FAILED, describe_failure(error))
            return
        try:
            line.send(Kind.STARTED)
            exit_code = shell.relay(messages[1:])
        finally:
            shell.end()
        line.send(Kind.EXITED, exit_code)


def _let_go_of_all_but(kept: int) -> None:
    gc.freeze()  # or an inherited object might close a number that has been reused
    signal.set_wakeup_fd(-1)
    # A keeper ends when its connection does, and not before its shell.
    signal.signal(signal.SIGTERM, lambda *_: None)
    null = os.open(os.devnull, os.O_RDWR)
    for descriptor in (0, 1, 2):
        os.dup2(null, descriptor)
    for descriptor in set(map(int, os.listdir("/proc/self/fd"))) - {0, 1, 2, kept}:
        with contextlib.suppress(OSError):
            os.close(descriptor)


class _Shell:
    def __init__(self, line: Line, request: Mapping[str, Any], env: Mapping[str, str], cwd: str) -> None:
        self._line, self._screen = line, request["screen"]
        if self._screen:
            self._input, inner = os.openpty()
            self._resize(self._screen)
            self._outputs, theirs = {self._input: Kind.OUTPUT}, [inner] * 3
            env = {**env, "TERM": self._screen["term"]}
        else:
            (source, self._input), output, errors = os.pipe(), os.pipe(), os.pipe()
            self._outputs, theirs = {output[0]: Kind.OUTPUT, errors[0]: Kind.ERRORS}, [source, output[1], errors[1]]
        self._child = subprocess.Popen(
            request["argv"],
            env=env,
            cwd=cwd,
            stdin=theirs[0],
            stdout=theirs[1],
            stderr=theirs[2],
            start_new_session=True,
            preexec_fn=_take_terminal if self._screen else None,
        )
        for descriptor in set(theirs):
            os.close(descriptor)
        for descriptor in (self._input, *self._outputs):
            os.set_blocking(descriptor, False)
        self._typed, self._is_input_over = b"", False

    def relay(self, messages: list[tuple[int, bytes]]) -> int:
        """Returns the exit code. Raises if the connection ends first."""
        connection = self._line.connection.fileno()
        while (exit_code := self._collect()) is None:
            self._take(messages)
            # While the shell is not reading, neither is the keeper, but it still sees the client go.
            events = dict.fromkeys(self._outputs, select.POLLIN)
            events[connection] = select.POLLRDHUP if self._typed else select.POLLIN
            if self._typed:
                events[self._input] = events.get(self._input, 0) | select.POLLOUT
            poller = select.poll()
            for descriptor, mask in events.items():
                poller.register(descriptor, mask)
            ready = dict(poller.poll(_TICK_MS))
            messages = self._line.receive() if connection in ready else []
            for descriptor in ready.keys() & self._outputs.keys():
                self._pass_on(descriptor)
        for descriptor in list(self._outputs):
            left_bytes = _LAST_BYTES
            while left_bytes > 0 and (count := self._pass_on(descriptor)):
                left_bytes -= count
        return exit_code

    def end(self) -> None:
        with contextlib.suppress(ChildProcessError):
            while True:
                processes.kill_all()
                os.wait()

    def _collect(self) -> int | None:
        while True:
            pid, status = os.waitpid(-1, os.WNOHANG)
            if pid in (0, self._child.pid):
                return processes.exit_code(status) if pid else None

    def _take(self, messages: list[tuple[int, bytes]]) -> None:
        for kind, payload in messages:
            if kind == Kind.RESIZE and self._screen:
                self._resize(json.loads(payload))
            elif kind == Kind.INPUT and not self._is_input_over:
                self._typed += payload or (b"\x04" if self._screen else b"")
                self._is_input_over = not payload and not self._screen
        try:
            self._typed = self._typed[os.write(self._input, self._typed) :] if self._typed else b""
        except BlockingIOError:
            pass
        except OSError:  # nobody reads it any more
            self._typed = b""
        if self._is_input_over and not self._typed and self._input >= 0:
            os.close(self._input)
            self._input = -1

    def _pass_on(self, descriptor: int) -> int:
        try:
            data = os.read(descriptor, _CHUNK_BYTES)
        except BlockingIOError:
            return 0
        except OSError:  # this is how a terminal ends
            data = b""
        if data:
            self._line.send(self._outputs[descriptor], data)
        else:
            del self._outputs[descriptor]
        return len(data)

    def _resize(self, size: Mapping[str, Any]) -> None:
        fcntl.ioctl(self._input, termios.TIOCSWINSZ, struct.pack("4H", size["rows"], size["columns"], 0, 0))


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
