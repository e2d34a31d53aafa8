"""Builds the virtual environment of a job's `requirements`, as the set-up step of its replicas.

    build_requirements.py build FOLDER FILE    on the first replica
    build_requirements.py wait FOLDER          on the others

Each line on standard output is progress, and after a failure the last one is the cause. pip's own output goes to
standard error. FOLDER holds `lock`, which the kernel releases when a builder dies; `venv`; and `ready`, made last.
"""

from __future__ import annotations

import fcntl
import os
import re
import shutil
import subprocess
import sys
import time
from pathlib import Path

_MAX_ANNOUNCED = 20
_MAX_CAUSE_CHARACTERS = 500
_ADVICE = {
    "No space left on device": "The server's disk is full.",
    "ensurepip": "The Python that builds it lacks the venv module. On Debian and Ubuntu: apt install python3-venv",
    "CERTIFICATE_VERIFY_FAILED": "The package index's certificate is not trusted. Set `cert` in the server's pip.conf.",
    "connection broken by": "The package index could not be reached. Check the server's network and its pip.conf.",
}


class BuildError(Exception):
    pass


def is_ready(folder: Path) -> bool:
    # The Python behind the link may have been removed since.
    return (folder / "ready").exists() and (folder / "venv" / "bin" / "python").exists()


def build(folder: Path, file: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with open(folder / "lock", "a") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            if not is_ready(folder):
                _say("Waiting for another job that is installing the same requirements.")
            fcntl.flock(lock, fcntl.LOCK_EX)
        if is_ready(folder):
            _say("The requirements are already installed.")
            return
        (folder / "ready").unlink(missing_ok=True)
        if (folder / "venv").exists():
            _say("An earlier installation of the requirements was cut short; starting it again.")
        try:
            _install(folder, file, lock.fileno())
        except BuildError:
            shutil.rmtree(folder / "venv", ignore_errors=True)
            raise
        finally:
            shutil.rmtree(folder / "tmp", ignore_errors=True)
        (folder / "ready").touch()
        _say("The requirements are installed. Later jobs of yours with the same ones start at once.")


def _install(folder: Path, file: Path, lock: int) -> None:
    venv, tmp = folder / "venv", folder / "tmp"
    tmp.mkdir(exist_ok=True)
    # Beside the build, since /tmp is often too small for torch. Programs that pip starts must find the new Python.
    path = f"{venv / 'bin'}{os.pathsep}{os.environ.get('PATH', os.defpath)}"
    env = {"HOME": str(tmp), **os.environ, "TMPDIR": str(tmp), "PATH": path}
    _say("Installing the requirements: making a virtual environment.")
    _run([sys.executable, "-I", "-m", "venv", "--clear", str(venv)], env, lock)
    pip = [str(venv / "bin" / "python"), "-I", "-u", "-m", "pip", "--disable-pip-version-check", "--no-input"]
    _run([*pip, "install", "--no-cache-dir", "--no-user", "--progress-bar=off", "--requirement", str(file)], env, lock)


def _run(command: list[str], env: dict[str, str], lock: int) -> None:
    """The installer shares the lock, so one that outlives this process cannot meet the next build."""
    errors: list[str] = []
    advice, last, announced = "", "", 0
    with subprocess.Popen(
        command, env=env, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, pass_fds=[lock], text=True, errors="replace"
    ) as process:
        for line in process.stdout or ():
            print(line, end="", file=sys.stderr, flush=True)
            last = line.strip() or last
            advice = advice or next((text for sign, text in _ADVICE.items() if sign in line), "")
            if re.match(r"\s*(ERROR|error|\w+Error): ", line) and "from versions:" not in line and len(errors) < 5:
                errors.append(re.sub(r"^(ERROR|error): ", "", last).rstrip("."))
            if (step := _step(line)) and (announced < _MAX_ANNOUNCED or not step.startswith("fetching")):
                announced += 1
                _say(f"Installing the requirements: {step}.")
    if process.returncode != 0:
        cause = "; ".join(errors) or (last if process.returncode > 0 else f"pip got signal {-process.returncode}")
        cause = cause[:_MAX_CAUSE_CHARACTERS].rstrip(".")
        raise BuildError(f"{cause}. {advice or 'Correct `requirements`; runner.log has the whole output.'}")


def _step(line: str) -> str | None:
    if match := re.match(r"Collecting ([\w.-]+)|Processing \S*/(\w+)-", line):
        return f"fetching {match[1] or match[2]}"
    if match := re.match(r"\s*Building wheel for ([\w.-]+).*: started", line):
        return f"building {match[1]}"
    if line.startswith("Installing collected packages: "):
        count = line.count(",") + 1
        return f"unpacking {count} package{'s' * (count > 1)}"
    return None


def _say(sentence: str) -> None:
    print(sentence, flush=True)


def main() -> int:
    mode, folder, *file = sys.argv[1:]
    try:
        if mode == "build":
            build(Path(folder), Path(*file))
        while not is_ready(Path(folder)):  # if the first replica fails, the job is stopped
            time.sleep(0.1)
    except (BuildError, OSError) as error:
        _say(f"The requirements could not be installed: {error}")
        return 1
    return 0


if __name__ == "__main__":
    sys.exit(main())
