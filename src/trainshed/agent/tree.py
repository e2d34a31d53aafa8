"""A command with all that it starts."""

import os
import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Protocol

from trainshed.agent import processes
from trainshed.agent.bubblewrap import Bubblewrap
from trainshed.agent.entering import enter_sandbox
from trainshed.agent.pump import Pump, Sink
from trainshed.agent.records import MARKER_VARIABLE, Sandbox
from trainshed.agent.shell import Terminals
from trainshed.agent.stacks import Capture
from trainshed.agent.termination import Termination
from trainshed.agent.view import SandboxError

_MAX_COMPLAINT_BYTES = 2**13


class Tree(Protocol):
    """A command and all that it starts, as a supervisor needs them."""

    started_at: float | None
    #: These two are set when the command itself has ended.
    exit_code: int | None
    ended_at: float | None

    def start(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, prepare: Callable[[], None] | None = None
    ) -> int:
        """Returns a process id. `prepare` runs in each process that the supervisor itself adds to the tree."""

    def poll(self) -> bool:
        """Whether any process is left."""

    def pids(self) -> list[int]:
        """As this machine numbers them, parents first."""

    def terminate(self) -> None:
        """Stops the processes gracefully. Call it repeatedly; likewise `kill`."""

    def kill(self) -> None: ...

    def open_terminal(self, connection: socket.socket) -> None: ...

    def hang_up(self) -> None:
        """Ends the terminals."""

    def stacks(self) -> list[dict[str, Any]] | None:
        """Call it repeatedly until it returns what the Pythons answered."""

    @property
    def told_count(self) -> int:
        """How many programs `terminate` has signalled."""

    def start_error(self) -> Exception | None:
        """Why the command never ran, where that is known only once it has ended."""

    def close(self) -> None: ...


class ProcessTree:
    """On this machine, in a sandbox or not. Every child of the supervisor is part of it, so there is one at a time."""

    def __init__(self, pump: Pump, sandbox: Sandbox | None, on_stdout: Sink, on_stderr: Sink | None = None) -> None:
        self._pump, self._sandbox = pump, sandbox
        self._on_stdout, self._on_stderr = on_stdout, on_stderr
        self._bubblewrap: Bubblewrap | None = None
        self._termination = Termination()
        self._descendants = processes.Descendants()
        self._first_output = b""
        self._capture: Capture | None = None
        self.started_at: float | None = None
        self.exit_code: int | None = None
        self.ended_at: float | None = None

    def start(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, prepare: Callable[[], None] | None = None
    ) -> int:
        self._terminals = Terminals(env, cwd, partial(self._enter, prepare))
        self.started_at = time.time()
        processes.adopt_orphans()
        if self._sandbox is None:
            return self._spawn(argv, env, cwd, prepare)
        try:
            self._bubblewrap = Bubblewrap(self._sandbox, argv, env, cwd)
            # bwrap itself runs outside the sandbox, so a variable such as LD_PRELOAD must not reach it.
            return self._spawn(self._bubblewrap.argv, {MARKER_VARIABLE: env[MARKER_VARIABLE]}, "/", prepare)
        except OSError as error:
            message = f"Cannot make the sandbox: {error}. An administrator can run `trainshed doctor` for the fix."
            raise SandboxError(message) from None

    def poll(self) -> bool:
        """Collects ended children. Orphans become our children, so with no child there is no descendant."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            self._terminals.collected(pid)
            if pid == self._child.pid and self.exit_code is None:
                self._child.returncode = self.exit_code = processes.exit_code(status)
                self.ended_at = time.time()

    def pids(self) -> list[int]:
        return self._descendants.pids()

    def open_terminal(self, connection: socket.socket) -> None:
        self._terminals.open(connection)

    def hang_up(self) -> None:
        self._terminals.hang_up()

    def stacks(self) -> list[dict[str, Any]] | None:
        self._capture = self._capture or Capture(self.pids())
        if (answers := self._capture.advance()) is not None:
            self._capture = None
        return answers

    def terminate(self) -> None:
        self._termination.advance(self._is_sandbox_itself)

    def kill(self) -> None:
        processes.kill_all()

    @property
    def told_count(self) -> int:
        return len(self._termination.told)

    def start_error(self) -> OSError | SandboxError | None:
        if self._bubblewrap is None or self.exit_code is None:
            return None
        return self._bubblewrap.start_error(self.exit_code, self._first_output)

    def close(self) -> None:
        # What a container's engine leaves running, for this container or for all, is not the supervisor's to end.
        processes.adopt_orphans(False)
        if self._bubblewrap is not None:
            self._bubblewrap.close()

    def _enter(self, prepare: Callable[[], None] | None) -> None:
        if prepare is not None:
            prepare()
        if self._sandbox is not None:
            enter_sandbox(self._child.pid, confined=self._sandbox.confined)

    def _spawn(self, argv: Sequence[str], env: Mapping[str, str], cwd: str, prepare: Callable[[], None] | None) -> int:
        errors = self._pump.pipe(self._on_errors)
        output = self._pump.pipe(self._on_stdout) if self._on_stderr else errors
        try:
            self._child = subprocess.Popen(
                argv,
                env=env,
                cwd=cwd,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                start_new_session=True,
                pass_fds=self._bubblewrap.descriptors if self._bubblewrap else (),
                preexec_fn=prepare,
            )
        finally:
            for writer in {output, errors}:
                os.close(writer)
        return self._child.pid

    def _on_errors(self, data: bytes) -> None:
        self._first_output += data[: _MAX_COMPLAINT_BYTES - len(self._first_output)]
        (self._on_stderr or self._on_stdout)(data)

    def _is_sandbox_itself(self, pid: int) -> bool:
        if self._sandbox is None:
            return False
        is_bwrap = pid == self._child.pid and self.exit_code is None
        return is_bwrap or (self._sandbox.confined and processes.leads_namespace(pid))
