"""Finds podman or Docker, and what it can do here."""

import json
import os
import shutil
import subprocess
from typing import Any

from trainshed.agent.container.plan import Engine
from trainshed.backends.local.sandbox import Problem

_ANSWER_SECONDS = 30
_INSTALL = "Install podman, as with `sudo apt install podman` or `sudo dnf install podman`."
#: The first to map a chosen user to the server's.
_OLDEST_PODMAN = (4, 3)


class _Unusable(Exception):
    pass


def find_engine(choice: str) -> Engine | Problem:
    """`choice` is the setting `container_engine`."""
    if choice == "none":
        return Problem("Containers are switched off.", "An administrator can change the setting `container_engine`.")
    names = ("podman", "docker") if choice == "auto" else (choice,)
    problems = []
    for program in filter(None, map(shutil.which, names)):
        try:
            return _examine(program)
        except _Unusable as error:
            fix = f"`{os.path.basename(program)} run` must work on this machine, for the server's user."
            problems.append(Problem(f"{program} cannot be used: {str(error).rstrip('.')}.", fix))
    return problems[0] if problems else Problem(f"There is no {' or '.join(names)} on the server's PATH.", _INSTALL)


def _examine(program: str) -> Engine:
    try:
        info = json.loads(_ask(program, "info", "--format={{json .}}"))
        if "host" in info:  # `docker` may be a name for podman
            return podman_from(program, info)
        return docker_from(program, info, _ask(program, "context", "inspect", "--format={{.Endpoints.docker.Host}}"))
    except (ValueError, LookupError, TypeError):
        raise _Unusable("its `info` is not that of podman or Docker") from None


def podman_from(program: str, info: dict[str, Any]) -> Engine:
    host, version = info["host"], info["version"]["Version"]
    if tuple(map(int, version.split(".")[:2])) < _OLDEST_PODMAN:
        raise _Unusable(f"it is version {version}, and 4.3 or later is needed")
    if host.get("serviceIsRemote"):
        raise _Unusable("it runs its containers through a remote service, which cannot mount a job's folder")
    security = host["security"]
    controllers = [] if security["rootless"] and host["cgroupVersion"] == "v1" else host["cgroupControllers"] or []
    return Engine(
        program,
        is_podman=True,
        version=version,
        rootless=security["rootless"],
        limits_memory="memory" in controllers,
        limits_cpu="cpu" in controllers,
        seccomp_profile=security.get("seccompProfilePath", "") if security["seccompEnabled"] else "",
    )


def docker_from(program: str, info: dict[str, Any], host: str) -> Engine:
    if info.get("ServerErrors"):
        raise _Unusable(info["ServerErrors"][0])
    if not host.startswith("unix://") or "Desktop" in info["OperatingSystem"]:
        raise _Unusable("its daemon is on another machine, or in a virtual one, and cannot mount a job's folder")
    return Engine(
        program,
        is_podman=False,
        version=info["ServerVersion"],
        rootless="name=rootless" in (info["SecurityOptions"] or ()),
        limits_memory=info["MemoryLimit"],
        limits_cpu=info["CpuCfsQuota"],
        host=host,
    )


def _ask(*argv: str) -> str:
    try:
        result = subprocess.run(
            argv, stdin=subprocess.DEVNULL, capture_output=True, errors="replace", timeout=_ANSWER_SECONDS, cwd="/"
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise _Unusable(str(error)) from None
    if result.returncode != 0:
        raise _Unusable(" ".join(result.stderr.split())[-500:] or f"it exited with {result.returncode}")
    return result.stdout.strip()
