"""Process 1 of a container. It runs the command, stops it as a supervisor would, and opens terminals.

It runs in the image's own Python, so it keeps to Python 3.8. It learns the command over a socket, so that the engine
never sees the job's arguments, variables or secrets. When that socket closes it exits, which ends the container.
"""

from __future__ import annotations

import contextlib
import json
import os
import select
import signal
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from trainshed.agent import processes, stacks
from trainshed.agent.line import Kind, Line, connect, describe_failure
from trainshed.agent.shell import Terminals
from trainshed.agent.termination import Termination

#: Names the folder of the start-up hooks, which goes first on PYTHONPATH.
HOOKS_VARIABLE = "TRAINSHED_HOOKS_DIR"
_STOPPING_TICK_SECONDS = 0.05
#: The shell that found Python set these.
_NOT_THE_IMAGES = ("_", "PWD", "OLDPWD", "SHLVL")


def main(socket_path: str) -> None:
    init = Init(Line(connect(Path(socket_path)), takes_descriptors=True))
    with contextlib.suppress(EOFError, ConnectionError):
        init.run()
    os._exit(128 + signal.SIGKILL if init.exit_code is None else init.exit_code)


class Init:
    def __init__(self, line: Line) -> None:
        self._line = line
        self._child: subprocess.Popen[bytes] | None = None
        self._terminals = Terminals({}, "/")
        self._termination = Termination()
        self._is_stopping = False
        self._is_empty = False
        self._capture: stacks.Capture | None = None
        self.exit_code: int | None = None

    def run(self) -> None:
        """Goes on after the last process, so that the supervisor can still read the container's cgroup."""
        wakeup, writer = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGINT):
            signal.signal(number, lambda *_: None)
        signal.signal(signal.SIGTERM, lambda *_: self._stop())
        connection = self._line.connection.fileno()
        while True:
            tick = _STOPPING_TICK_SECONDS if self._is_stopping else None
            ready, _, _ = select.select([connection, wakeup], [], [], stacks.TICK_SECONDS if self._capture else tick)
            if wakeup in ready:
                os.read(wakeup, 2**16)
            for kind, payload in self._line.receive() if connection in ready else ():
                self._obey(kind, payload)
            self._collect()
            if self._capture is not None and (answers := self._capture.advance()) is not None:
                self._capture = None
                self._line.send(Kind.STACKS, answers)
            if self._is_stopping:
                self._termination.advance(lambda _: False)

    def _obey(self, kind: int, payload: bytes) -> None:
        if kind == Kind.RUN:
            self._start(json.loads(payload), self._line.descriptors.pop(0))
        elif kind == Kind.TERMINAL:
            self._terminals.open(socket.socket(fileno=self._line.descriptors.pop(0)))
        elif kind == Kind.HANG_UP:
            self._terminals.hang_up()
        elif kind == Kind.TERMINATE:
            self._stop()
        elif kind == Kind.STACKS:
            self._capture = stacks.Capture([process.pid for process in processes.descendants()])

    def _stop(self) -> None:
        self._is_stopping = True

    def _start(self, order: Mapping[str, Any], output: int) -> None:
        env = with_hooks({**image_environment(), **order["env"]})
        try:
            self._child = subprocess.Popen(
                order["argv"],
                env=env,
                cwd=order["cwd"],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                start_new_session=True,
                preexec_fn=offer_to_kernel,
            )
        except (OSError, ValueError) as error:
            self._line.send(Kind.FAILED, describe_failure(error))
        else:
            self._terminals = Terminals(env, order["cwd"], offer_to_kernel)
            self._line.send(Kind.STARTED)
        os.close(output)

    def _collect(self) -> None:
        while self._child is not None and not self._is_empty:
            try:
                pid, status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                self._is_empty = True
                self._line.send(Kind.EMPTY, len(self._termination.told))
                return
            if pid == 0:
                return
            self._terminals.collected(pid)
            if pid == self._child.pid and self.exit_code is None:
                self._child.returncode = self.exit_code = processes.exit_code(status)
                self._line.send(Kind.EXITED, self.exit_code)


def with_hooks(env: dict[str, str]) -> dict[str, str]:
    if HOOKS_VARIABLE not in env:
        return env
    return {**env, "PYTHONPATH": os.pathsep.join(filter(None, (env[HOOKS_VARIABLE], env.get("PYTHONPATH"))))}


def image_environment() -> dict[str, str]:
    # Not os.environ, to which Python may have added a locale.
    pairs = (os.fsdecode(pair).partition("=") for pair in Path("/proc/self/environ").read_bytes().split(b"\0"))
    env = {name: value for name, _, value in pairs if name and name not in _NOT_THE_IMAGES}
    # A user that the image does not know has neither, and libraries fail for want of them.
    if not os.access(env.get("HOME", ""), os.W_OK):
        env["HOME"] = "/tmp"
    if not _is_known_user():
        env.setdefault("USER", f"user{os.getuid()}")
    return env


def _is_known_user() -> bool:
    with contextlib.suppress(OSError):
        return any(
            line.split(b":")[2:3] == [b"%d" % os.getuid()] for line in Path("/etc/passwd").read_bytes().splitlines()
        )
    return False


def offer_to_kernel() -> None:
    """At the memory limit the kernel is to kill one of the job's processes, and not the init that reports it."""
    with contextlib.suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
