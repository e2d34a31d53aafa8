"""Checks of the server's home, of its database and of the engine's folder."""

import importlib.util
import os
import shlex
import shutil
import stat
import tempfile
from pathlib import Path

import psutil

from trainshed.db import postgresql
from trainshed.doctor.finding import Finding, Level
from trainshed.engine import environment
from trainshed.home import Home
from trainshed.spec.errors import TrainshedError
from trainshed.spec.units import describe_size

_LEAST_FREE_BYTES = 100 * 2**20
_AMPLE_FREE_BYTES = 10 * 2**30
_ENGINE_BYTES = {"cpu": 3 * 10**9, "cuda": 10 * 10**9}
_NETWORK_FILE_SYSTEMS = ("nfs", "cifs", "smb", "ceph", "lustre", "gpfs", "beegfs", "wekafs", "fuse.")


def check_home(home: Home) -> Finding:
    if cause := _why_not_writable(home.path):
        fix = "Run this as the server's user, or set TRAINSHED_HOME to a writable folder."
        return Finding("home", Level.FAILED, f"Cannot write to {home.path}: {cause}.", fix)
    if not home.path.exists():
        return Finding("home", Level.OK, f"{home.path} will be created, private to its owner.")
    if (mode := stat.S_IMODE(home.path.stat().st_mode)) & 0o077:
        detail = f"{home.path} has mode {mode:o}, so other users of this machine can reach jobs and their logs."
        return Finding("home", Level.FAILED, detail, f"chmod 700 {shlex.quote(str(home.path))}")
    return Finding("home", Level.OK, f"{home.path} is writable and private.")


def check_disk(home: Home) -> Finding:
    free_bytes = _free_bytes(home.jobs)
    detail = f"{describe_size(free_bytes)} free for jobs."
    if free_bytes >= _AMPLE_FREE_BYTES:
        return Finding("disk", Level.OK, detail)
    level = Level.FAILED if free_bytes < _LEAST_FREE_BYTES else Level.WARNING
    return Finding("disk", level, detail, "Free some space, or set TRAINSHED_HOME to a folder on a larger disk.")


def check_database(home: Home, url: str | None) -> Finding:
    if url is not None:
        try:
            postgresql.connect(url).dispose()
        except TrainshedError as error:
            return Finding("database", Level.FAILED, "The server cannot use its PostgreSQL.", error.message)
        return Finding("database", Level.OK, "PostgreSQL answers.")
    holding = [each for each in psutil.disk_partitions(all=True) if home.path.is_relative_to(each.mountpoint)]
    # Of two mounts on one folder, the later hides the earlier.
    mount = max(reversed(holding), key=lambda each: len(each.mountpoint), default=None)
    if mount is not None and mount.fstype.startswith(_NETWORK_FILE_SYSTEMS):
        detail = f"SQLite on {mount.fstype}, where a lost lock or connection can damage it."
        fix = "Use PostgreSQL: set `database_url`, or the Helm chart's `postgresql.existingSecret`."
        return Finding("database", Level.WARNING, detail, fix)
    return Finding("database", Level.OK, "SQLite, in the home.")


def check_engine() -> Finding:
    """Only fine-tunes and evaluations need it, so an obstacle is a warning."""
    root, accelerator = environment.default_root(), environment.detect_accelerator()
    if environment.is_built(root, accelerator):
        return Finding("engine", Level.OK, f"Built for {accelerator} in {root}.")
    if obstacle := _engine_obstacle(root, _ENGINE_BYTES[accelerator]):
        cause, fix = obstacle
        return Finding("engine", Level.WARNING, f"Fine-tunes and evaluations cannot run: {cause}.", fix)
    detail = "Not built yet. The first fine-tune, or `trainshed engine install`, builds it from the package index."
    return Finding("engine", Level.OK, detail)


def _engine_obstacle(root: Path, needed_bytes: int) -> tuple[str, str] | None:
    if obstacle := environment.python_obstacle():
        return obstacle
    if not all(map(importlib.util.find_spec, ("venv", "ensurepip"))):
        return "this Python lacks the venv or ensurepip module", "sudo apt install python3-venv"
    if cause := _why_not_writable(root):
        return f"cannot write to {root} ({cause})", "Set TRAINSHED_ENGINE_DIR to a writable folder."
    if (free_bytes := _free_bytes(root)) < needed_bytes:
        sizes = f"the engine needs {describe_size(needed_bytes)}, and {root} has {describe_size(free_bytes)} free"
        return sizes, "Free some space, or set TRAINSHED_ENGINE_DIR to a folder on another disk."
    return None


def _nearest(path: Path) -> Path:
    return next(each for each in (path, *path.parents) if os.path.exists(each))


def _free_bytes(path: Path) -> int:
    return shutil.disk_usage(_nearest(path)).free


def _why_not_writable(folder: Path) -> str | None:
    try:
        with tempfile.TemporaryFile(dir=_nearest(folder)):
            return None
    except OSError as error:
        return error.strerror
