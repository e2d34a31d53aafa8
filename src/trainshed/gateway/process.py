"""The console's process: started by the first page, started again if it dies, and ended when it has long been idle."""

import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import asdict
from pathlib import Path

from fastapi.concurrency import run_in_threadpool

from trainshed.spec.console import ConsoleSetup


class ConsoleProcess:
    """It believes what the gateway tells it, so it listens only on a socket in the home, which no job can reach."""

    def __init__(self, setup: ConsoleSetup, idle_seconds: float) -> None:
        self._setup, self._folder, self._idle_seconds = setup, Path(setup.folder), idle_seconds
        self._lock = threading.Lock()
        self._process: subprocess.Popen[bytes] | None = None
        self._descriptor = os.open(self._folder.parent, os.O_PATH)
        # A socket's path may have only 107 bytes, which a home's path may use up.
        self._socket_path = f"/proc/self/fd/{self._descriptor}/{self._folder.name}/socket"
        self._users = 0
        self._idle_timer: threading.Timer | None = None

    @asynccontextmanager
    async def in_use(self) -> AsyncIterator[str]:
        """Gives the socket's path. Connections wait in its queue while the console starts."""
        self._users += 1
        try:
            if self._idle_timer is not None:
                self._idle_timer.cancel()
            if self._lock.locked() or not self._is_alive():
                await run_in_threadpool(self._start)
            yield self._socket_path
        finally:
            self._users -= 1
            if not self._users:
                self._idle_timer = threading.Timer(self._idle_seconds, self._end_if_idle)
                self._idle_timer.daemon = True
                self._idle_timer.start()

    def close(self) -> None:
        with self._lock:
            self._end()
        os.close(self._descriptor)

    def _is_alive(self) -> bool:
        return (process := self._process) is not None and process.poll() is None

    def _start(self) -> None:
        with self._lock:
            if self._is_alive():
                return
            self._end()
            self._folder.mkdir(mode=0o700, exist_ok=True)
            with socket.socket(socket.AF_UNIX) as listener:
                listener.bind(self._socket_path)
                listener.listen(1024)
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", "trainshed.console.program", str(listener.fileno())],
                    env=_environment() | {"TMPDIR": str(self._folder)},
                    cwd=self._folder,
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    bufsize=0,
                    pass_fds=[listener.fileno()],
                    start_new_session=True,
                )
            if self._process.stdin is not None:
                self._process.stdin.write(json.dumps(asdict(self._setup)).encode() + b"\n")

    def _end_if_idle(self) -> None:
        with self._lock:
            if not self._users:
                self._end()

    def _end(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.communicate()
            self._process = None
        shutil.rmtree(self._folder, ignore_errors=True)


def _environment() -> dict[str, str]:
    """Without any credential of the server's, and without a proxy that would be shown the users' tokens."""
    kept = ("PATH", "LANG", "LC_ALL", "LD_LIBRARY_PATH", "TZ")
    return {name: value for name, value in os.environ.items() if name in kept or name.startswith("PYTHON")}
