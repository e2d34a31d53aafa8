"""Runs every check. It starts no server and creates no home."""

import platform
import sys

from trainshed.doctor.finding import Finding, Level
from trainshed.home import Home


def examine(home: Home) -> list[Finding]:
    if sys.platform != "linux":
        fix = "Run the server on Linux or under WSL, and reach it from here with `trainshed login URL`."
        return [Finding("system", Level.FAILED, f"This is {platform.system()}, and a server needs Linux.", fix)]
    # These import modules that only Linux has.
    from trainshed.doctor import folders, machine

    system = f"Linux {platform.release()} on {platform.machine()}, Python {platform.python_version()}."
    return [
        Finding("system", Level.OK, system),
        folders.check_home(home),
        folders.check_disk(home),
        machine.check_bash(),
        machine.check_sandbox(),
        machine.check_containers(home),
        machine.check_gpus(),
        machine.check_memory_limits(home),
        folders.check_engine(),
        _check_server(home),
    ]


def _check_server(home: Home) -> Finding:
    if (address := home.find_server()) is not None:
        return Finding("server", Level.OK, f"Running at {address.url} (process {address.pid}).")
    return Finding("server", Level.OK, "Not running. `trainshed server start`, or any job command, starts it.")
