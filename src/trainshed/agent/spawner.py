"""A small process that forks a supervisor on request, sparing each replica the start of a new Python.

Its standard input is a socket to the server. A request is a replica's folder, with the descriptor of that replica's
lock, already held, and one that holds its secrets, if it has any. It ends when the server does; its supervisors carry
on. All their code is loaded before they are forked, so an upgrade cannot change it under them.
"""

import json
import os
import signal
import socket
import traceback
from pathlib import Path
from typing import NoReturn

from trainshed.agent.records import ReplicaFiles
from trainshed.agent.supervisor import Supervisor


def serve() -> None:
    # The kernel reaps the supervisors.
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    server = socket.socket(fileno=os.dup(0))
    _detach(0)
    while True:
        folder, descriptors, _, _ = socket.recv_fds(server, 2**16, 2)
        if not folder:
            return
        if os.fork() == 0:
            server.close()
            _become_supervisor(ReplicaFiles(Path(os.fsdecode(folder))), *descriptors)
        for descriptor in descriptors:
            os.close(descriptor)


def _become_supervisor(files: ReplicaFiles, lock: int, secrets: int | None = None) -> NoReturn:
    try:
        os.setsid()
        os.set_inheritable(lock, False)
        # Signals that the server was started ignoring (by nohup, or as a shell's background job) would stay
        # ignored in the job.
        for number in (signal.SIGCHLD, signal.SIGHUP, signal.SIGINT, signal.SIGQUIT):
            signal.signal(number, signal.SIG_DFL)
        # Keep none of the server's streams open: whoever reads them would wait for the job to end.
        _detach(1)
        os.dup2(os.open(files.runner_log, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644), 2)
        Supervisor(files, _read_secrets(secrets)).run()
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(0)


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
