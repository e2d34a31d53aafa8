"""The server's end of the line to the process that forks supervisors."""

import json
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from trainshed import agent
from trainshed.agent.records import GET_READY, memory_file

# Isolated and without site-packages: the agent needs only the standard library, which comes first on its path.
_PROGRAM = "import sys; sys.path.append(sys.argv[1]); from trainshed.agent.spawner import serve; serve()"


class Spawner:
    def __init__(self, jobs_root: Path) -> None:
        self._jobs_root = jobs_root
        self._lock = threading.Lock()
        self._line, self._process = _start(jobs_root)

    def get_ready(self) -> None:
        """Only a hint, which never waits and never fails."""
        if self._lock.acquire(blocking=False):
            try:
                with suppress(OSError):
                    self._line.send(GET_READY, socket.MSG_DONTWAIT)
            finally:
                self._lock.release()

    def spawn(self, replica_folder: Path, lock_descriptor: int, secrets: Mapping[str, str]) -> None:
        """Hands over the replica's lock, so that it is held without a gap from now until the supervisor ends."""
        extra = [memory_file(json.dumps(dict(secrets)).encode())] if secrets else []
        try:
            self._send(replica_folder, [lock_descriptor, *extra])
        finally:
            for descriptor in extra:
                os.close(descriptor)

    def _send(self, replica_folder: Path, descriptors: list[int]) -> None:
        request = [os.fsencode(replica_folder)], descriptors
        with self._lock:
            try:
                socket.send_fds(self._line, *request)
            except ConnectionError:
                self.close()
                self._line, self._process = _start(self._jobs_root)
                socket.send_fds(self._line, *request)

    def close(self) -> None:
        self._line.close()
        self._process.wait()


def is_supervisor(command_line: Sequence[str], jobs_root: Path) -> bool:
    """Supervisors keep the command line of the spawner that forked them, even one of an earlier server."""
    return _PROGRAM in command_line and command_line[-1] == str(jobs_root)


def _start(jobs_root: Path) -> tuple[socket.socket, subprocess.Popen[bytes]]:
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _PROGRAM, str(Path(agent.__file__).parents[2])]
        return ours, subprocess.Popen([*argv, str(jobs_root)], stdin=theirs.fileno(), cwd="/", start_new_session=True)
