"""Runs one replica: starts its command, keeps its output, stops it, and records how it ended."""

import contextlib
import errno
import os
import selectors
import shlex
import signal
import subprocess
import time
from collections.abc import Callable, Mapping
from pathlib import Path

from trainshed.agent import processes
from trainshed.agent.bubblewrap import Bubblewrap
from trainshed.agent.memory import MemoryLimit
from trainshed.agent.recorder import Recorder
from trainshed.agent.records import (
    MARKER_VARIABLE,
    Plan,
    ReplicaFiles,
    State,
    boot_id,
    open_doorbell,
    read_record,
    ring,
    write_record,
)
from trainshed.agent.termination import Termination
from trainshed.agent.view import SandboxError

Sink = Callable[[bytes], None]

_IDLE_TICK_SECONDS = 0.25
_STOPPING_TICK_SECONDS = 0.05
#: For processes that a finished command leaves behind. They get less than the grace period, as nobody asked to stop.
_LEFTOVER_GRACE_SECONDS = 5.0
#: For helpers that end by themselves just after the command, such as that of Python's multiprocessing.
_SETTLE_SECONDS = 0.5
_MAX_PROGRESS_LINES = 200
_MAX_PIPE_BYTES = 2**20
_MAX_COMPLAINT_BYTES = 2**13


class Supervisor:
    """Lives in a process of its own, which holds the replica's lock."""

    def __init__(self, files: ReplicaFiles, secrets: Mapping[str, str]) -> None:
        self._files = files
        self._secrets = secrets
        self._plan = read_record(files.plan, Plan)
        self._state = State(boot_id=boot_id())
        self._recorder = Recorder(files, secrets.values())
        self._selector = selectors.DefaultSelector()
        self._doorbell = open_doorbell(files.doorbell)
        self._has_rung = False
        self._stop_reason: str | None = None
        self._partial_progress = b""
        self._first_output = b""
        #: These two are set while the command runs, and not for its set-up.
        self._bubblewrap: Bubblewrap | None = None
        self._memory: MemoryLimit | None = None

    def run(self) -> None:
        write_record(self._files.state, self._state)
        processes.adopt_orphans()
        self._listen()
        self._recorder.note(self._plan.description)
        if self._plan.setup_argv and not self._should_stop():
            self._set_up()
        if self._state.start_error is None and not self._should_stop():
            self._run_command()
        self._finish()

    def _listen(self) -> None:
        """Makes a ring of the doorbell, a child's exit and a signal each end the wait for output."""
        reader, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        signal.signal(signal.SIGTERM, self._on_terminate)
        for descriptor in (reader, self._doorbell):
            self._selector.register(descriptor, selectors.EVENT_READ, None)

    def _on_terminate(self, number: int, frame: object) -> None:
        self._stop_reason = self._stop_reason or "the supervisor received SIGTERM"

    def _set_up(self) -> None:
        self._recorder.note(f"Setting up: {shlex.join(self._plan.setup_argv)}")
        argv, env = self._plan.setup_argv, self._plan.setup_env
        try:
            # Not in the working copy: set-up is not confined, and Python would import what an earlier attempt left.
            child = self._spawn(argv, env, "/", self._on_progress, self._recorder.setup_output)
        except OSError as error:
            self._fail_to_start(error, argv[0])
            return
        if (exit_code := self._supervise(child)) != 0 and not self._state.interrupted:
            self._state.start_error = (self._state.progress or [f"Set-up failed with exit code {exit_code}."])[-1]

    def _on_progress(self, data: bytes) -> None:
        *lines, self._partial_progress = (self._partial_progress + data).split(b"\n")
        for line in filter(None, (line.decode(errors="replace").strip() for line in lines)):
            self._recorder.note(line)
            self._state.progress[_MAX_PROGRESS_LINES - 1 :] = [line]
            self._publish()

    def _run_command(self) -> None:
        plan, started_at = self._plan, time.time()
        if plan.memory_limit_bytes is not None:
            self._memory = MemoryLimit(plan.memory_limit_bytes, plan.cgroup_parent, confined=self._is_confined)
        if (child := self._start_command()) is not None:
            self._state.started_at, self._state.ended_at = started_at, None
            self._publish()
            how = ", confined," if self._is_confined else ""
            self._recorder.note(f"Started process {child.pid}{how} in {plan.cwd}: {shlex.join(plan.argv)}")
            if self._memory is not None:
                self._recorder.note(f"The memory limit is enforced {self._memory.started(child.pid)}.")
            self._state.exit_code = exit_code = self._supervise(child)
            if self._bubblewrap is not None and (error := self._bubblewrap.start_error(exit_code, self._first_output)):
                self._fail_to_start(error, plan.argv[0])
        if self._memory is not None:
            self._memory.close()

    @property
    def _is_confined(self) -> bool:
        return self._plan.sandbox is not None and self._plan.sandbox.confined

    def _start_command(self) -> subprocess.Popen[bytes] | None:
        plan = self._plan
        env = {**plan.env, **self._secrets, MARKER_VARIABLE: plan.marker}
        try:
            if plan.sandbox is None:
                return self._spawn(plan.argv, env, plan.cwd, self._recorder.job_output, None)
            try:
                self._bubblewrap = Bubblewrap(plan.sandbox, plan.argv, env, plan.cwd)
                # bwrap itself runs outside the sandbox, so a variable such as LD_PRELOAD must not reach it.
                return self._spawn(self._bubblewrap.argv, {}, "/", self._on_sandbox_output, None)
            except OSError as error:
                message = f"Cannot make the sandbox: {error}. An administrator can run `trainshed doctor` for the fix."
                raise SandboxError(message) from None
        except (OSError, ValueError, SandboxError) as error:
            self._fail_to_start(error, plan.argv[0])
            return None

    def _on_sandbox_output(self, data: bytes) -> None:
        self._first_output += data[: _MAX_COMPLAINT_BYTES - len(self._first_output)]
        self._recorder.job_output(data)

    def _fail_to_start(self, error: Exception, program: str) -> None:
        message, self._state.exit_code = _explain_start_error(error, program, self._plan.cwd)
        self._state.start_error, self._state.started_at = self._recorder.masked(message), None

    def _spawn(
        self, argv: list[str], env: dict[str, str], cwd: str, on_stdout: Sink, on_stderr: Sink | None
    ) -> subprocess.Popen[bytes]:
        child = subprocess.Popen(
            argv,
            env=env | {MARKER_VARIABLE: self._plan.marker},
            cwd=cwd,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if on_stderr else subprocess.STDOUT,
            start_new_session=True,
            pass_fds=self._bubblewrap.descriptors if self._bubblewrap else (),
            preexec_fn=self._memory.enter if self._memory and self._plan.cgroup_parent else None,
        )
        for pipe, sink in ((child.stdout, on_stdout), (child.stderr, on_stderr)):
            if pipe is not None:
                self._selector.register(pipe, selectors.EVENT_READ, sink)
        return child

    def _supervise(self, child: subprocess.Popen[bytes]) -> int:
        """Returns the child's exit code, once all its descendants are gone too."""
        termination = Termination()
        kill_at: float | None = None
        killing = False
        while self._reap(child):
            if not killing and self._is_out_of_memory(child):
                kill_at, killing = time.monotonic(), True
            if kill_at is None:
                kill_at = self._stop_deadline(child)
            if kill_at is not None and (time.monotonic() >= kill_at or self._files.kill_request.exists()):
                if not killing:
                    self._recorder.note("The grace period is over. Sending SIGKILL to every process that is left.")
                killing = True
                processes.kill_all()
            elif kill_at is not None:
                termination.advance(lambda pid: self._is_sandbox_itself(pid, child))
            self._wait(_IDLE_TICK_SECONDS if kill_at is None else _STOPPING_TICK_SECONDS)
        if not killing:  # the kernel may have ended them all since the last look
            self._is_out_of_memory(child)
        self._drain_pipes()
        self._state.leftovers = 0 if self._state.interrupted else len(termination.told)
        return child.returncode if child.returncode >= 0 else 128 - child.returncode

    def _is_sandbox_itself(self, pid: int, child: subprocess.Popen[bytes]) -> bool:
        if self._bubblewrap is None:
            return False
        return (pid == child.pid and child.returncode is None) or (self._is_confined and processes.leads_namespace(pid))

    def _is_out_of_memory(self, child: subprocess.Popen[bytes]) -> bool:
        """Records it too, unless the command had already succeeded."""
        if self._memory is None or (used_bytes := self._memory.exceeded()) is None:
            return False
        limit_bytes = self._plan.memory_limit_bytes
        self._recorder.note(f"Killing every process: they use {used_bytes} bytes, and the limit is {limit_bytes}.")
        if child.returncode != 0:
            self._state.memory_used_bytes, self._state.memory_limit_bytes = used_bytes, limit_bytes
        return True

    def _stop_deadline(self, child: subprocess.Popen[bytes]) -> float | None:
        """When to send SIGKILL, if it is time to send SIGTERM."""
        grace_seconds = self._plan.grace_seconds
        if child.returncode is not None:
            if time.time() < (self._state.ended_at or 0) + _SETTLE_SECONDS:
                return None
            grace_seconds = min(grace_seconds, _LEFTOVER_GRACE_SECONDS)
            why = "the command left processes behind"
        elif self._should_stop():
            self._state.interrupted = True
            why = str(self._stop_reason)
        else:
            return None
        self._recorder.note(f"Sending SIGTERM because {why}. SIGKILL follows in {grace_seconds:g}s.")
        return time.monotonic() + grace_seconds

    def _wait(self, seconds: float) -> None:
        """Keeps output flowing for that long, or until a signal or the doorbell calls for a new look."""
        until = time.monotonic() + (0 if self._recorder.collect_metrics() else seconds)
        while self._read_pipes(max(until - time.monotonic(), 0)) and time.monotonic() < until:
            pass

    def _read_pipes(self, timeout_seconds: float) -> bool:
        """Returns whether there was output, and nothing else to attend to."""
        ready = self._selector.select(timeout_seconds)
        for key, _ in ready:
            data = os.read(key.fd, 2**16)
            if not data:
                self._selector.unregister(key.fileobj)
            elif key.data is not None:
                key.data(data)
            self._has_rung |= key.fd == self._doorbell
        return bool(ready) and all(key.data is not None for key, _ in ready)

    def _drain_pipes(self) -> None:
        for key in list(self._selector.get_map().values()):
            if key.data is not None:
                # One read that cannot block: a process outside the job may have been handed the other end.
                os.set_blocking(key.fd, False)
                with contextlib.suppress(BlockingIOError):
                    key.data(os.read(key.fd, _MAX_PIPE_BYTES))
                self._selector.unregister(key.fileobj)

    def _reap(self, child: subprocess.Popen[bytes]) -> bool:
        """Collects ended children. Returns whether any descendant is left: orphans become our children."""
        while True:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == child.pid and child.returncode is None:
                child.returncode = os.waitstatus_to_exitcode(status)
                self._state.ended_at = time.time()

    def _should_stop(self) -> bool:
        if self._stop_reason is None:
            if self._has_rung or self._files.stop_request.exists():
                self._stop_reason = "a stop was requested"
            elif self._is_superseded():
                self._stop_reason = "the job's folder is gone or names a newer attempt"
        return self._stop_reason is not None

    def _is_superseded(self) -> bool:
        try:
            return int(Path(self._plan.attempt_file).read_bytes()) > self._plan.attempt
        except FileNotFoundError:
            return True
        except (OSError, ValueError):
            return False

    def _finish(self) -> None:
        state = self._state
        self._recorder.finish()
        if state.start_error is not None:
            self._recorder.note(f"Could not start: {state.start_error}")
        elif state.started_at is None:
            state.interrupted = True
            self._recorder.note(f"The command was not started because {self._stop_reason}.")
        else:
            self._recorder.note(f"The command ended with exit code {state.exit_code}. All its processes are gone.")
        if self._recorder.lost_bytes:
            self._recorder.note(f"{self._recorder.lost_bytes} bytes of output could not be written. Is the disk full?")
        state.ended_at = state.ended_at or time.time()
        state.finished = True
        # On a full disk, hold on to the result until it can be written. If the folder is gone, nobody will ask.
        while not self._publish(durable=True) and self._files.folder.exists():
            time.sleep(1)

    def _publish(self, *, durable: bool = False) -> bool:
        with contextlib.suppress(OSError):
            write_record(self._files.state, self._state, durable=durable)
            ring(self._plan.server_doorbell)
            return True
        return False


def _explain_start_error(error: Exception, program: str, cwd: str) -> tuple[str, int | None]:
    """The message, and the exit code that a shell would give."""
    if isinstance(error, SandboxError):
        return str(error), None
    if not isinstance(error, OSError):
        return f"Cannot run {program!r}: {error}. Check the job's variables and secrets.", None
    if error.filename == cwd:
        return f"Cannot enter the working folder {cwd}: {error.strerror}.", None
    if error.errno == errno.ENOENT:
        hint = " Give the program and its arguments as separate words." if " " in program else ""
        if program.endswith((".py", ".sh")) and not hint:
            hint = (
                f" A script needs its interpreter in front: {'python' if program.endswith('.py') else 'bash'} {program}"
            )
        return f"Command not found: {program!r}. Check its spelling, its #! line and the job's PATH.{hint}", 127
    if error.errno in (errno.EACCES, errno.ENOEXEC):
        return f"{program!r} is not executable. Put its interpreter in front, as in `python train.py`.", 126
    return f"Cannot run {program!r}: {error.strerror}.", 126
