"""What of a home belongs in a backup. Only the exceptions are named, so that a new folder is never forgotten."""

import os
from pathlib import Path

from trainshed.home import Home
from trainshed.jobfolder.layout import JobFolder
from trainshed.spec.errors import InvalidInput

#: Where a restore unpacks, and keeps what it replaces. Each part of the home that lies on another disk has its own.
WORK_FOLDER = ".restore"
NEVER_TOUCHED = {WORK_FOLDER, "lost+found"}
#: A backup's settings may name another machine's database, so they are only laid beside the home's own.
RESTORED_CONFIG = "config.restored.yaml"


def stays_in_place(home: Home, name: str) -> bool:
    """For a name in the home itself: it is about this machine or this server, so it is neither saved nor replaced."""
    own = (home.doorbell, home.owner_token_file, home.backups, home.input_cache, home.restore_plan, home.restore_note)
    # Under the original's name, the server of a copy would delete the original's pods as leftovers of its own.
    others = (home.installation_file, home.pod_runtimes, home.console)
    return name in NEVER_TOUCHED or name.startswith("server.") or home.path / name in (*own, *others)


def is_saved(home: Home, path: str) -> bool:
    parts = path.split("/")
    if len(parts) == 1:
        is_rebuilt = home.path / path in (home.requirements, home.tensorboards) or path == RESTORED_CONFIG
        return not (stays_in_place(home, path) or is_rebuilt or path in database_files(home))
    if len(parts) == 2:
        return parts[1] not in NEVER_TOUCHED
    if parts[0] != home.jobs.name or len(parts) > 5:
        return True
    job, attempt = JobFolder(home.jobs, parts[1]), int(parts[3]) if len(parts) == 5 and parts[3].isdecimal() else 0
    return home.path / path not in (job.inputs, job.trash, job.cache(attempt))


def is_bulky(home: Home, path: str) -> bool:
    """A folder that may be left out, and then only as a whole: half a checkpoint is worse than none."""
    parts = path.split("/")
    if len(parts) == 3 and parts[0] == home.jobs.name:
        job = JobFolder(home.jobs, parts[1])
        return home.path / path in (job.output, job.outputs, job.work)
    return len(parts) == 2 and parts[0] == home.users.name


def is_written_by_jobs(home: Home, path: str) -> bool:
    return path.startswith((f"{home.jobs.name}/", f"{home.users.name}/"))


def database_files(home: Home) -> list[str]:
    return [home.database_file.name + suffix for suffix in ("", "-wal", "-shm", "-journal")]


def parts_elsewhere(home: Home) -> dict[str, Path]:
    """The folders of the home that are links or mounts, by name, each with its real path."""
    paths = (path for path in home.path.iterdir() if not stays_in_place(home, path.name) and path.is_dir())
    return {path.name: path.resolve() for path in paths if path.is_symlink() or path.is_mount()}


def require_owner(home: Home) -> None:
    """Even reading SQLite makes files, which the server could not use if they were root's."""
    if home.path.stat().st_uid != os.geteuid():
        raise InvalidInput(f"{home.path} belongs to another user. Run this as the user that runs the server.")
