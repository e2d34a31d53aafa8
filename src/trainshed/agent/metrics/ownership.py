"""Tells which event files in a folder that others use too were written by this replica."""

import contextlib
import os
import re
import time
from collections.abc import Callable

from trainshed.agent import processes

_EARLY_SECONDS = 5
_REST_FACTOR = 300
_REMEMBERED_SECONDS = 600
#: PyTorch and TensorFlow name a file events.out.tfevents.TIME.HOST.PID.NUMBER, and may close it between writes.
_WRITER = re.compile(r"tfevents\.\d+\..+?\.(\d+)\.\d+(?:\.v2)?$")
_ADDRESS_AS_HOST = re.compile(r"tfevents\.\d+(\.\d+){4}$")


class Ownership:
    def __init__(self, members: Callable[[], list[int]], *, takes_unclaimed: bool) -> None:
        self._members, self._takes_unclaimed = members, takes_unclaimed
        #: When each was last seen. Ids are used again, so they are not kept for ever.
        self._seen: dict[int, float] = {}
        self._began = self._next_look = time.monotonic()

    def keep_up(self) -> None:
        """Notes the replica's processes now and then, since a writer may have ended when its file is found."""
        if (now := time.monotonic()) >= self._next_look:
            began = time.process_time()
            self._look()
            is_early = now < self._began + _EARLY_SECONDS
            self._next_look = now + (0.1 if is_early else max((time.process_time() - began) * _REST_FACTOR, 1))

    def _look(self) -> None:
        now = time.monotonic()
        self._seen = {pid: at for pid, at in self._seen.items() if at > now - _REMEMBERED_SECONDS}
        self._seen |= dict.fromkeys(map(processes.own_pid, self._members()), now)

    def is_ours(self, path: str) -> bool:
        self._look()
        name = os.path.basename(path)
        if (match := _WRITER.search(name)) and not _ADDRESS_AS_HOST.search(name):
            return int(match[1]) in self._seen
        # tensorboardX names no process, but keeps its file open.
        real = os.path.realpath(path)
        holders = {int(pid) for pid in os.listdir("/proc") if pid.isdigit() and _writes(pid, real)}
        return not holders.isdisjoint(self._members()) if holders else self._takes_unclaimed


def _writes(pid: str, path: str) -> bool:
    with contextlib.suppress(OSError):
        for number in os.listdir(f"/proc/{pid}/fd"):
            with contextlib.suppress(OSError):
                # The link's own mode shows how the file was opened.
                if os.readlink(link := f"/proc/{pid}/fd/{number}") == path and os.lstat(link).st_mode & 0o200:
                    return True
    return False
