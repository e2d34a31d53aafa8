"""A command in a container, with all that it starts. The processes are the init's to collect, not the supervisor's."""

import contextlib
import json
import os
import signal
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

from trainshed.agent import processes
from trainshed.agent.container.client import Client, removal_arguments
from trainshed.agent.container.image import Fetcher
from trainshed.agent.container.plan import Container, ContainerError
from trainshed.agent.container.starting import Starter
from trainshed.agent.line import Kind, Line, read_failure
from trainshed.agent.pump import Pump, Sink
from trainshed.agent.records import MARKER_VARIABLE, Sandbox

_SEND_SECONDS = 10.0
_EXIT_SECONDS = 10.0
_REMOVAL_SECONDS = 60.0
_REMOVAL_TRIES = 3


class ContainerTree:
    """What the init says is the job's own word: the image's Python runs it."""

    def __init__(
        self,
        pump: Pump,
        container: Container,
        view: Sandbox,
        *,
        credentials: str | None,
        on_output: Sink,
        report: Callable[[str], None],
        should_stop: Callable[[], bool],
    ) -> None:
        self._pump, self._container, self._view, self._credentials = pump, container, view, credentials
        self._on_output, self._report, self._should_stop = on_output, report, should_stop
        self._starter: Starter | None = None
        self._line: Line | None = None
        self._init: processes.Process | None = None
        self._said: dict[int, bytes] = {}
        self._sent: set[Kind] = set()
        self._stacks: bytes | None = None
        self.started_at: float | None = None
        self.exit_code: int | None = None
        self.ended_at: float | None = None

    def start(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, prepare: Callable[[], None] | None = None
    ) -> int:
        """Returns the init's process id. Raises Interrupted if the replica is told to stop first."""
        folder = Path(self._view.tmp)
        try:
            (folder / "client").mkdir()
            self._client = Client(self._container.engine, self._pump, folder / "client", self._should_stop)
            image = Fetcher(self._client, self._container, self._credentials, self._report).fetch(
                folder.parent / ".image"
            )
            self._starter = Starter(self._client, self._pump, self._container, folder)
            started = self._starter.start(image, self._view, env[MARKER_VARIABLE], self._report)
        except OSError as error:
            raise ContainerError(f"Cannot prepare the container: {error}. Is the server's disk full?") from None
        self._line, self._init = Line(started.connection), processes.find(started.pid)
        started.connection.settimeout(_SEND_SECONDS)
        self._pump.watch(started.connection.fileno(), self._listen)
        self.started_at, output = time.time(), self._pump.pipe(self._on_output)
        self._send(Kind.RUN, {"argv": list(argv), "env": dict(env), "cwd": cwd}, output)
        os.close(output)
        while Kind.STARTED not in self._said:
            if Kind.FAILED in self._said:
                raise read_failure(self._said[Kind.FAILED])
            if self.exit_code is not None and self._starter.attached is not None:
                self._starter.attached.wait(_EXIT_SECONDS)
                raise self._starter.failure(self._starter.attached)
            self._client.pause(0.1)
        return started.pid

    def poll(self) -> bool:
        return Kind.EMPTY not in self._said and (self._line is not None or self._is_init_alive())

    def pids(self) -> list[int]:
        return [] if self._init is None else [each.pid for each in (self._init, *processes.descendants(self._init.pid))]

    def terminate(self) -> None:
        self._send_once(Kind.TERMINATE)

    def kill(self) -> None:
        """The kernel ends every process of the container with its init."""
        if self._init is not None and self._is_init_alive():
            processes.send(self._init.pid, signal.SIGKILL)
        self._lose_line()

    def open_terminal(self, connection: socket.socket) -> None:
        with connection:
            self._send(Kind.TERMINAL, b"", connection.fileno())

    def hang_up(self) -> None:
        self._send_once(Kind.HANG_UP)

    def stacks(self) -> list[dict[str, Any]] | None:
        """The init asks, since the container's user may be one whose processes the supervisor cannot signal."""
        if Kind.STACKS not in self._sent:
            self._stacks = None
            self._send_once(Kind.STACKS)
        if self._stacks is None and self._line is not None:
            return None
        self._sent.remove(Kind.STACKS)
        try:
            return [dict(answer) for answer in json.loads(self._stacks or b"[]")]
        except (ValueError, TypeError, RecursionError):
            return []

    @property
    def told_count(self) -> int:
        return self._number(Kind.EMPTY) or 0

    def start_error(self) -> None:
        """`start` has raised it."""

    def close(self) -> None:
        """Returns once the container is gone."""
        if self._starter is None:
            return
        had_init, attached = self.started_at is not None, self._starter.attached
        self._lose_line()
        if attached is not None and had_init:
            attached.wait(_EXIT_SECONDS)
        tries = 0
        # An engine that is down holds the replica up only while the container has processes.
        while not self._remove() and ((tries := tries + 1) < _REMOVAL_TRIES or self._is_init_alive()):
            time.sleep(1)
        if attached is not None:
            attached.abort()

    def _remove(self) -> bool:
        with contextlib.suppress(ContainerError):
            call = self._client.begin(*removal_arguments(self._container.engine, self._container.name))
            call.wait(_REMOVAL_SECONDS)
            call.abort()
            return call.exit_code == 0
        return False

    def _listen(self) -> None:
        try:
            for kind, payload in self._line.receive() if self._line else ():
                self._said.setdefault(kind, payload[:4096])
                self._stacks = payload if kind == Kind.STACKS else self._stacks
        except EOFError:
            self._lose_line()
        if self.exit_code is None and self._said.keys() & {Kind.EXITED, Kind.EMPTY}:
            code = self._number(Kind.EXITED)
            self.exit_code, self.ended_at = 1 if code is None else code, time.time()

    def _lose_line(self) -> None:
        if self._line is not None:
            self._pump.forget(self._line.connection.fileno())
            self._line.connection.close()
            self._line = None
        if self.exit_code is None:
            self.exit_code, self.ended_at = 128 + signal.SIGKILL, time.time()

    def _number(self, kind: Kind) -> int | None:
        payload = self._said.get(kind, b"")
        return int(payload) if payload.isdigit() and len(payload) < 8 else None

    def _is_init_alive(self) -> bool:
        return self._init is not None and processes.find(self._init.pid) == self._init

    def _send_once(self, kind: Kind) -> None:
        if kind not in self._sent:
            self._sent.add(kind)
            self._send(kind)

    def _send(self, kind: Kind, content: object = b"", descriptor: int | None = None) -> None:
        try:
            if self._line is not None:
                self._line.send(kind, content, descriptor)
        except OSError:
            self.kill()
