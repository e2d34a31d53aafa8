"""A command on this machine, in a sandbox or not, with all that it starts."""

import os
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence

from trainshed.agent import processes
from trainshed.agent.bubblewrap import Bubblewrap
from trainshed.agent.pump import Pump, Sink
from trainshed.agent.records import MARKER_VARIABLE, Sandbox
from trainshed.agent.termination import Termination
from trainshed.agent.view import SandboxError

_MAX_COMPLAINT_BYTES = 2**13


class ProcessTree:
    """Every child of the supervisor counts as part of it, so there is one at a time."""

    def __init__(self, pump: Pump, sandbox: Sandbox | None, on_stdout: Sink, on_stderr: Sink | None = None) -> None:
        self._pump, self._sandbox = pump, sandbox
        self._on_stdout, self._on_stderr = on_stdout, on_stderr
        self._bubblewrap: Bubblewrap | None = None
        self._termination = Termination()
        self._first_output = b""
        self.exit_code: int | None = None
        self.ended_at: float | None = None

    def start(
        self, argv: Sequence[str], env: Mapping[str, str], cwd: str, prepare: Callable[[], None] | None = None
    ) -> int:
        """Returns the process id. `prepare` runs in the new process, before the command."""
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
        """Collects ended children. Returns whether any descendant is left: orphans become our children."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._child.pid and self.exit_code is None:
                self._child.returncode = code = os.waitstatus_to_exitcode(status)
                self.exit_code, self.ended_at = code if code >= 0 else 128 - code, time.time()

    def terminate(self) -> None:
        self._termination.advance(self._is_sandbox_itself)

    def kill(self) -> None:
        processes.kill_all()

    @property
    def told_count(self) -> int:
        return len(self._termination.told)

    def start_error(self) -> OSError | SandboxError | None:
        """Why the command never ran, if so. In a sandbox that is known only once it has ended."""
        if self._bubblewrap is None or self.exit_code is None:
            return None
        return self._bubblewrap.start_error(self.exit_code, self._first_output)

    def close(self) -> None:
        if self._bubblewrap is not None:
            self._bubblewrap.close()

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
