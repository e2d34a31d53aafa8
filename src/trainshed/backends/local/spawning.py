"""The server's end of the line to the process that forks supervisors."""

import os
import socket
import subprocess
import sys
import threading
from pathlib import Path

from trainshed import agent

# Isolated and without site-packages: the agent needs only the standard library, which comes first on its path.
_PROGRAM = "import sys; sys.path.append(sys.argv[1]); from trainshed.agent.spawner import serve; serve()"


class Spawner:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._line, self._process = _start()

    def spawn(self, replica_folder: Path, lock_descriptor: int) -> None:
        """Hands over the replica's lock, so that it is held without a gap from now until the supervisor ends."""
        request = [os.fsencode(replica_folder)], [lock_descriptor]
        with self._lock:
            try:
                socket.send_fds(self._line, *request)
            except ConnectionError:
                self.close()
                self._line, self._process = _start()
                socket.send_fds(self._line, *request)

    def close(self) -> None:
        self._line.close()
        self._process.wait()


def _start() -> tuple[socket.socket, subprocess.Popen[bytes]]:
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        argv = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _PROGRAM, str(Path(agent.__file__).parents[2])]
        return ours, subprocess.Popen(argv, stdin=theirs.fileno(), cwd="/", start_new_session=True)
