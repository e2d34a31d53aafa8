"""Runs every check. It starts no server and creates no home."""

import platform
import sys
from pathlib import Path

from trainshed.doctor.finding import Finding, Level
from trainshed.home import Home
from trainshed.settings import load_settings
from trainshed.spec.errors import InvalidInput


def examine(home: Home, config: Path | None = None) -> list[Finding]:
    if sys.platform != "linux":
        fix = "Run the server on Linux or under WSL, and reach it from here with `trainshed login URL`."
        return [Finding("system", Level.FAILED, f"This is {platform.system()}, and a server needs Linux.", fix)]
    # These import modules that only Linux has.
    from trainshed.doctor import cluster, folders, machine

    system = f"Linux {platform.release()} on {platform.machine()}, Python {platform.python_version()}."
    findings = [Finding("system", Level.OK, system), folders.check_home(home), folders.check_disk(home)]
    try:
        settings = load_settings({}, config or home.settings_file())
    except InvalidInput as error:
        return [*findings, Finding("settings", Level.FAILED, "The server's settings cannot be read.", error.message)]
    findings.append(folders.check_database(home, settings.database_url))
    if settings.kubernetes is not None:
        findings += cluster.examine_cluster(home, settings.kubernetes)
    else:
        findings += [
            machine.check_bash(),
            machine.check_sandbox(),
            machine.check_containers(settings.container_engine),
            machine.check_gpus(),
            machine.check_memory_limits(home),
            folders.check_engine(),
        ]
    return [*findings, _check_server(home)]


def _check_server(home: Home) -> Finding:
    if (address := home.find_server()) is not None:
        return Finding("server", Level.OK, f"Running at {address.url} (process {address.pid}).")
    return Finding("server", Level.OK, "Not running. `trainshed server start`, or any job command, starts it.")
