"""Finds the processes of a replica whose supervisor was killed."""

import contextlib

import psutil

from trainshed.agent.records import MARKER_VARIABLE


def find_strays(marker: str) -> set[psutil.Process]:
    """Those that carry the replica's marker, and their descendants, which may have dropped it."""
    strays = set()
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error, OSError):
            if process.environ().get(MARKER_VARIABLE) == marker:
                strays.update([process, *process.children(recursive=True)])
    return strays


def kill_strays(marker: str) -> None:
    for process in find_strays(marker):
        with contextlib.suppress(psutil.Error):
            process.kill()
