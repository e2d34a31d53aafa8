"""Finds the processes of jobs from outside their supervisors, which may have been killed."""

import contextlib
from pathlib import Path

import psutil

from trainshed.agent.records import MARKER_VARIABLE
from trainshed.backends.local.spawning import is_supervisor


def find_strays(marker: str) -> set[psutil.Process]:
    """Those that carry the replica's marker, and their descendants, which may have dropped it."""
    strays = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(MARKER_VARIABLE) == marker:
                strays.update([process, *process.children(recursive=True)])
    return strays


def belongs_to_a_job(pid: int, jobs_root: Path) -> bool:
    """Whether it descends from one of this server's supervisors, or from a process with the marker of a replica."""
    try:
        process = psutil.Process(pid)
        line = [process, *process.parents()]
    except psutil.Error:
        return False
    for each in line:
        with contextlib.suppress(psutil.Error, OSError):
            if is_supervisor(each.cmdline(), jobs_root):
                return True
            if Path(each.environ().get(MARKER_VARIABLE, "")).is_relative_to(jobs_root):
                return True
    return False


def kill_strays(marker: str) -> None:
    for process in find_strays(marker):
        with contextlib.suppress(psutil.Error):
            process.kill()
