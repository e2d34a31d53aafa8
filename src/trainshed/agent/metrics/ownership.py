"""Tells which event files in a folder that others use too were written by this replica."""

import contextlib
import os
import re
from collections.abc import Callable

#: PyTorch and TensorFlow name a file events.out.tfevents.TIME.HOST.PID.NUMBER, and may close it between writes.
_WRITER = re.compile(r"tfevents\.\d+\..+?\.(\d+)\.\d+(?:\.v2)?$")
_ADDRESS_AS_HOST = re.compile(r"tfevents\.\d+(\.\d+){4}$")


class Ownership:
    def __init__(self, members: Callable[[], list[int]], *, takes_unclaimed: bool) -> None:
        self._members, self._takes_unclaimed = members, takes_unclaimed
        self._ever: set[int] = set()
        self._last_created = b""

    def look(self) -> None:
        """Notes the replica's processes, if any has been made on the machine since the last look."""
        with contextlib.suppress(OSError), open("/proc/loadavg", "rb") as file:
            last, self._last_created = self._last_created, file.read().split()[-1]
            if last == self._last_created:
                return
        self._ever.update(self._members())

    def is_ours(self, path: str) -> bool:
        self.look()
        name = os.path.basename(path)
        if (match := _WRITER.search(name)) and not _ADDRESS_AS_HOST.search(name):
            return int(match[1]) in self._ever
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
