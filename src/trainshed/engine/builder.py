"""Builds a virtual environment from a recipe, safely against interruption and against other builders.

ROOT/KEY/lock        held while building; the kernel releases it when a builder dies
ROOT/KEY/build-ID/   one try. No name is used twice, so an installer that outlives its builder harms no later try
ROOT/KEY/venv        a link to the try that passed every step. It is made last, and is the mark of completion
"""

import errno
import os
import shutil
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from .recipe import Recipe, Step

Progress = Callable[[str], None]

_KEPT_OUTPUT_LINES = 60
_DISK_FULL = ("No space left on device", "Disk quota exceeded")
_NO_VENV = ("No module named venv", "No module named ensurepip", "ensurepip is not")
_BAD_CERTIFICATE = ("CERTIFICATE_VERIFY_FAILED", "invalid peer certificate")
_NO_NETWORK = ("connection broken by", "NewConnectionError", "ProxyError", "Read timed out", "error sending request")
# These would make the new environment see, or install into, another one.
_FOREIGN_VARIABLES = ("PYTHONPATH", "PYTHONHOME", "VIRTUAL_ENV", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_PYTHON")


class BuildError(Exception):
    """The environment could not be built. The message is one line with the cause and the fix."""


def built_python(root: Path, recipe: Recipe) -> Path:
    """The environment's Python. It exists only once the build is complete."""
    return root.absolute() / recipe.key / "venv" / "bin" / "python"


def build(root: Path, recipe: Recipe, progress: Progress) -> Path:
    """Return the environment's Python, building it first if need be. Installers' output goes to standard error."""
    python = built_python(root, recipe)
    if os.path.exists(python):
        return python
    link = python.parents[1]
    try:
        link.parent.mkdir(parents=True, exist_ok=True)
        with _locked(link.with_name("lock"), progress):
            if not python.exists():
                _build_afresh(link, recipe, progress)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise _disk_full(root) from error
        raise BuildError(
            f"The engine cannot be built in {root}: {error.strerror}. "
            "Make that folder writable, or set TRAINSHED_ENGINE_DIR to one that is."
        ) from error
    progress("The engine is ready.")
    return python


@contextmanager
def _locked(path: Path, progress: Progress) -> Iterator[None]:
    if sys.platform == "win32":
        raise BuildError("The engine does not run on Windows. Run the server on Linux, or under WSL.")
    import fcntl

    with path.open("a") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            progress("Waiting for another build of the engine to finish.")
            fcntl.flock(file, fcntl.LOCK_EX)
        yield


def _build_afresh(link: Path, recipe: Recipe, progress: Progress) -> None:
    # The link is still there if the Python that the environment was made from has been removed.
    link.unlink(missing_ok=True)
    if _remove_tries(link.parent):
        progress("An earlier build of the engine is incomplete; starting it again.")
    progress(f"The engine is built once, in {link.parent}. This takes a few minutes.")
    folder = link.with_name(f"build-{os.urandom(4).hex()}")
    total = len(recipe.steps) + 1
    try:
        (folder / "tmp").mkdir(parents=True)
        progress(f"Building the engine (step 1 of {total}): creating a Python environment")
        if failure := _run([sys.executable, "-m", "venv", str(folder)], folder):
            raise _explain("creating a Python environment", failure, folder)
        for number, step in enumerate(recipe.steps, start=2):
            progress(f"Building the engine (step {number} of {total}): {step.activity}")
            _run_step(step, folder, progress)
        shutil.rmtree(folder / "tmp")
    except BaseException:
        shutil.rmtree(folder, ignore_errors=True)
        raise
    # Once more, for what an orphaned installer wrote since the first sweep.
    _remove_tries(link.parent, keep=folder)
    link.symlink_to(folder.name)


def _remove_tries(parent: Path, keep: Path | None = None) -> bool:
    tries = [folder for folder in parent.glob("build-*") if folder != keep]
    for folder in tries:
        shutil.rmtree(folder, ignore_errors=True)
    return bool(tries)


def _run_step(step: Step, folder: Path, progress: Progress) -> None:
    failure = None
    for way in step.ways:
        if way.notice:
            progress(way.notice)
        for command in way.commands:
            if failure := _run([str(folder / "bin" / "python"), *command], folder):
                break
        if not failure or _mentions(failure, _DISK_FULL):
            break
    if failure:
        raise _explain(step.activity, failure, folder)


def _run(command: Sequence[str], folder: Path) -> str | None:
    """Run a command; return None if it succeeds, else the end of its output."""
    variables = {name: value for name, value in os.environ.items() if name not in _FOREIGN_VARIABLES}
    # Downloads are unpacked beside the build: /tmp is often too small for torch, and a killed pip leaves its files.
    variables |= {"TMPDIR": str(folder / "tmp"), "PIP_USER": "0", "PIP_DISABLE_PIP_VERSION_CHECK": "1"}
    tail: deque[str] = deque(maxlen=_KEPT_OUTPUT_LINES)
    with subprocess.Popen(
        command,
        env=variables,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    ) as process:
        try:
            for line in process.stdout or ():
                print(line, end="", file=sys.stderr, flush=True)
                if line.strip():
                    tail.append(line.strip())
        except BaseException:
            process.kill()
            raise
    if process.returncode == 0:
        return None
    if process.returncode < 0:
        tail.append(f"the installer was killed by signal {-process.returncode}")
    return "\n".join(tail) or f"exit code {process.returncode}"


def _explain(activity: str, output: str, folder: Path) -> BuildError:
    if _mentions(output, _DISK_FULL):
        return _disk_full(folder.parents[1])
    if _mentions(output, _NO_VENV):
        return BuildError(
            f"The engine cannot be built: {sys.executable} lacks the venv or ensurepip module. "
            "Install it (on Debian and Ubuntu: apt install python3-venv) and try again."
        )
    failed = f"Building the engine failed while {activity}"
    if _mentions(output, _BAD_CERTIFICATE):
        return BuildError(
            f"{failed}: the package index's certificate is not trusted. "
            "Name your certificate bundle with `pip config set global.cert FILE` and try again."
        )
    if _mentions(output, _NO_NETWORK):
        return BuildError(
            f"{failed}: the package index cannot be reached. "
            "Check the network and the proxy, or point pip's configuration at a mirror, and try again. "
            "After changing variables, run `trainshed engine install`: a job has those that the server started with."
        )
    return BuildError(
        f"{failed}: {output.splitlines()[-1].removeprefix('ERROR: ').rstrip('.')}. "
        "The installer's output has the details; the engine needs pip's usual packages."
    )


def _disk_full(root: Path) -> BuildError:
    return BuildError(
        f"The disk that holds {root} is full. The engine needs about 3 GB for the CPU and 10 GB for CUDA: "
        "free that much, or set TRAINSHED_ENGINE_DIR to a folder on another disk."
    )


def _mentions(output: str, phrases: Sequence[str]) -> bool:
    return any(phrase in output for phrase in phrases)
