"""A small process that forks a supervisor on request, sparing each replica the start of a new Python.

Its standard input is a socket to the server. A request is a replica's folder, with the descriptor of that replica's
lock, already held, and one that holds its secrets, if it has any. It ends when the server does; its supervisors carry
on. All their code is loaded before they are forked, so an upgrade cannot change it under them.

Told that a request is coming, it forks that supervisor at once, while the server is still storing the attempt.
"""

import gc
import json
import os
import signal
import socket
import traceback
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NoReturn

from trainshed.agent import processes
from trainshed.agent.bubblewrap import Bubblewrap
from trainshed.agent.records import GET_READY, ReplicaFiles, Sandbox, boot_id
from trainshed.agent.supervisor import Supervisor
from trainshed.agent.view import SandboxError

_MAX_REQUEST_BYTES = 2**16


def serve() -> None:
    # The kernel reaps the supervisors.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    server = socket.socket(fileno=os.dup(0))
    _detach(0)
    gc.freeze()  # or a supervisor's collector would write to every object, and so copy every page
    spare: socket.socket | None = None
    while True:
        request, descriptors, _, _ = socket.recv_fds(server, _MAX_REQUEST_BYTES, 2)
        if not request:
            return
        if request == GET_READY:
            spare = spare or _fork_spare(server)
            continue
        if spare is None or not _hand_over(spare, request, descriptors):
            _fork_for(server, request, descriptors)
        spare = None
        for descriptor in descriptors:
            os.close(descriptor)


def _fork_for(server: socket.socket, request: bytes, descriptors: list[int]) -> None:
    if os.fork() == 0:
        server.close()
        _become_supervisor(lambda: (request, descriptors))


def _fork_spare(server: socket.socket) -> socket.socket:
    """The line to a supervisor that waits for its replica. It ends with the spawner if none comes."""
    ours, theirs = socket.socketpair(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    with theirs:
        if os.fork() == 0:
            server.close()
            ours.close()
            _become_supervisor(partial(_await_request, theirs))
    return ours


def _hand_over(spare: socket.socket, request: bytes, descriptors: list[int]) -> bool:
    """False if the spare was killed."""
    with spare, suppress(ConnectionError):
        socket.send_fds(spare, [request], descriptors)
        return True
    return False


def _await_request(line: socket.socket) -> tuple[bytes, list[int]]:
    _rehearse()
    with line:
        return socket.recv_fds(line, _MAX_REQUEST_BYTES, 2)[:2]


def _rehearse() -> None:
    """Runs nothing. A forked process copies each page as it first writes to it, which is much of its start."""
    with suppress(OSError, SandboxError):
        processes.adopt_orphans(False)
        sandbox = Sandbox("bwrap", confined=False, own_mounts=[("/", "/proc", True)])
        Bubblewrap(sandbox, ["true"], json.loads(json.dumps({"ID": boot_id()})), "/").close()


def _become_supervisor(get_request: Callable[[], tuple[bytes, list[int]]]) -> NoReturn:
    try:
        os.setsid()
        # Signals that the server was started ignoring (by nohup, or as a shell's background job) would stay
        # ignored in the job.
        for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        # Keep none of the server's streams open: whoever reads them would wait for the job to end.
        _detach(1)
        folder, descriptors = get_request()
        if folder:
            _supervise(ReplicaFiles(Path(os.fsdecode(folder))), *descriptors)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


def _supervise(files: ReplicaFiles, lock: int, secrets: int | None = None) -> None:
    os.set_inheritable(lock, False)
    os.dup2(os.open(files.runner_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), 2)
    Supervisor(files, _read_secrets(secrets)).run()


def _read_secrets(descriptor: int | None) -> dict[str, str]:
    # Only after the fork, or later supervisors would inherit them in the spawner's memory.
    if descriptor is None:
        return {}
    with open(descriptor, "rb") as file:
        return dict(json.load(file))


def _detach(descriptor: int) -> None:
    null = os.open(os.devnull, os.O_RDWR)
    os.dup2(null, descriptor)
    os.close(null)
