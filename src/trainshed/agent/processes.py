"""Finding and signalling everything that this process has started, however it tried to get away.

It runs in images too, so it keeps to Python 3.8.
"""

from __future__ import annotations

import contextlib
import os
import signal
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

with contextlib.suppress(ImportError):  # an image's Python may have been built without it
    import ctypes

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36


@dataclass(frozen=True)
class Process:
    pid: int
    #: With the id, this tells a process from a later one that reuses the id.
    start_ticks: int


def adopt_orphans(wanted: bool = True) -> None:
    """Makes this process the parent of any descendant that loses its own, so that none can leave the tree."""
    prctl(_PR_SET_CHILD_SUBREAPER, wanted)


def end_with_parent() -> None:
    prctl(_PR_SET_PDEATHSIG, signal.SIGTERM)


def prctl(option: int, value: int) -> None:
    if "ctypes" not in globals():
        raise NotImplementedError
    if ctypes.CDLL(None, use_errno=True).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0))) != 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def exit_code(wait_status: int) -> int:
    """As a shell gives it."""
    return 128 + os.WTERMSIG(wait_status) if os.WIFSIGNALED(wait_status) else os.WEXITSTATUS(wait_status)


def kill_all() -> None:
    """Sends SIGKILL to every descendant. One may fork meanwhile, so call this until no child is left."""
    for process in descendants():
        send(process.pid, signal.SIGKILL)


def descendants(ancestor: int | None = None) -> list[Process]:
    """Of this process, unless another is named. Parents come before their children."""
    return _below(ancestor or os.getpid(), children_by_parent())


class Descendants:
    """For asking often. It passes over strangers: processes older than this one, and what descends from those."""

    def __init__(self) -> None:
        #: Each with the inode of its folder in /proc, which a later process with the same id does not get.
        self._strangers: set[tuple[str, int]] = set()

    def pids(self) -> list[int]:
        """Parents come before their children."""
        with os.scandir("/proc") as scan:
            listed = {(entry.name, entry.inode()): entry.name for entry in scan if entry.name.isdigit()}
        self._strangers.intersection_update(listed)
        known = {name for name, _ in self._strangers}
        children = children_by_parent(name for key, name in listed.items() if key not in self._strangers)
        own_start_ticks = int(_stat(os.getpid())[19])
        own = _below(os.getpid(), children)  # which takes them out
        strangers = {each.pid for group in children.values() for each in group if each.start_ticks < own_start_ticks}
        for parent in [pid for pid in children if pid in strangers or str(pid) in known]:
            strangers.update(each.pid for each in _below(parent, children))
        # The kernel lists 1 for an inode that it could not make.
        self._strangers.update(key for key, name in listed.items() if int(name) in strangers and key[1] != 1)
        return [process.pid for process in own]


def _below(ancestor: int, children: dict[int, list[Process]]) -> list[Process]:
    found = children.pop(ancestor, [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def own_pid(pid: int) -> int:
    """The id by which a process knows itself, which differs in a container."""
    return int((_status(pid, "NSpid") or [b"%d" % pid])[-1])


def leads_namespace(pid: int) -> bool:
    """Whether it is process 1 of a sandbox, which only collects the others."""
    return _status(pid, "NSpid")[-1:] == [b"1"]


def children_by_parent(among: Iterable[str] | None = None) -> defaultdict[int, list[Process]]:
    children: defaultdict[int, list[Process]] = defaultdict(list)
    for name in os.listdir("/proc") if among is None else among:
        if name.isdigit():
            with contextlib.suppress(OSError, IndexError):
                fields = _stat(int(name))
                children[int(fields[1])].append(Process(int(name), int(fields[19])))
    return children


def find(pid: int) -> Process | None:
    """None for one that has ended."""
    with contextlib.suppress(OSError, IndexError):
        fields = _stat(pid)
        return None if fields[0] == b"Z" else Process(pid, int(fields[19]))
    return None


def state(pid: int) -> str:
    """The letter that `ps` shows. Empty for a process that is gone."""
    with contextlib.suppress(OSError, IndexError):
        return _stat(pid)[0].decode()
    return ""


def _stat(pid: int) -> list[bytes]:
    with open(f"/proc/{pid}/stat", "rb", buffering=0) as file:
        # The program's name, in brackets, may itself hold spaces and brackets.
        return file.read().rpartition(b")")[2].split()


def program_name(pid: int) -> str:
    # The executable, not the command's name, which for a script is the script's.
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")).replace(" (deleted)", "")
    except OSError:
        return ""


def arguments(pid: int) -> list[str]:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return os.fsdecode(file.read(2**12)).split("\0")
    return []


def pipes(pid: int, descriptors: Iterable[int]) -> list[str]:
    """Those of the descriptors that are pipes, each by a name that both its ends share."""
    names = []
    for descriptor in descriptors:
        with contextlib.suppress(OSError):
            names.append(os.readlink(f"/proc/{pid}/fd/{descriptor}"))
    return [name for name in names if name.startswith("pipe:")]


def signals(pid: int, key: str) -> set[int]:
    """The signals that a process catches (`SigCgt`), ignores (`SigIgn`) or blocks (`SigBlk`)."""
    mask = int(next(iter(_status(pid, key)), b"0"), 16)
    return {number for number in range(1, 32) if mask >> (number - 1) & 1}


def _status(pid: int, key: str) -> list[bytes]:
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as file:
        return next((line.split()[1:] for line in file if line.startswith(f"{key}:".encode())), [])
    return []


def send(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
