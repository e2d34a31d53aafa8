"""Starts and stops the background server of a home on this machine."""

import contextlib
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Sequence
from typing import IO

from trainshed.home import Home, ServerAddress
from trainshed.spec.errors import InvalidInput, TrainshedError, Unavailable

_START_SECONDS = 60.0
_STOP_SECONDS = 30.0
_POLL_SECONDS = 0.02


def start_server(home: Home, flags: Sequence[str] | None = None) -> ServerAddress:
    """Returns once the home has a server. If several callers start one at once, all get the one that won.

    With no `flags` at all, the last server's are taken, so that a crash does not change the port or the resources.
    """
    home.create()
    if flags is None:
        flags = json.loads(home.flags_file.read_bytes()) if home.flags_file.exists() else []
    give_up_at = time.monotonic() + _START_SECONDS
    child: subprocess.Popen[bytes] | None = None
    with tempfile.TemporaryFile() as report:
        while (address := home.find_server()) is None:
            if child is not None and child.returncode is not None:
                if (error := _failure(home, child.returncode, report)).code != "already_running":
                    raise error
                child = None
            if child is None and not home.is_claimed():
                child = _spawn(home, flags, report)
            if time.monotonic() > give_up_at:
                raise Unavailable(f"The server did not come up within {_START_SECONDS:g}s. See {home.server_log}.")
            time.sleep(_POLL_SECONDS)
    if child is not None and child.pid != address.pid:
        child.terminate()  # it lost, and would take over if the winner were stopped soon
    return address


def stop_server(home: Home) -> ServerAddress | None:
    """Returns the server that was stopped, if one was running. Its jobs carry on."""
    if (address := home.find_server()) is None:
        return None
    with contextlib.suppress(ProcessLookupError):
        os.kill(address.pid, signal.SIGTERM)
    give_up_at = time.monotonic() + _STOP_SECONDS
    while home.is_claimed() and home.find_server() in (None, address):
        if time.monotonic() > give_up_at:
            raise Unavailable(f"The server is still busy. `kill -9 {address.pid}` ends it and loses no job.")
        time.sleep(_POLL_SECONDS)
    return address


def _spawn(home: Home, flags: Sequence[str], report: IO[bytes]) -> subprocess.Popen[bytes]:
    env = {**os.environ, "TRAINSHED_HOME": str(home.path)}
    if env.get("TRAINSHED_ENGINE_DIR"):
        env["TRAINSHED_ENGINE_DIR"] = os.path.abspath(os.path.expanduser(env["TRAINSHED_ENGINE_DIR"]))
    report.seek(0)
    report.truncate()
    with open(home.server_log, "ab") as log:
        child = subprocess.Popen(
            [sys.executable, "-P", "-m", "trainshed", "server", "run", "--json", *flags],
            stdin=subprocess.DEVNULL,
            stdout=report,
            stderr=log,
            cwd=home.path,
            env=env,
            start_new_session=True,
        )
    threading.Thread(target=child.wait, daemon=True).start()  # sets `returncode`, and leaves no zombie
    return child


def _failure(home: Home, exit_code: int, report: IO[bytes]) -> TrainshedError:
    report.seek(0)
    try:
        error = json.load(report)["error"]
    except (ValueError, KeyError):
        return Unavailable(f"The server ended as it started. See {home.server_log}.")
    return (InvalidInput if exit_code == 2 else Unavailable)(error["message"], code=error["code"], field=error["field"])
