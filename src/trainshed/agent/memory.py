"""Holds a replica's whole process tree to its memory limit."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from trainshed.agent.cgroup import MemoryGroup

_MIN_INTERVAL_SECONDS = 0.2
#: The wait between two looks is at least so many times the processor time that a look took.
_REST_FACTOR = 50


class MemoryLimit:
    """The kernel enforces it if a cgroup can be had. If anything about that fails, the processes are watched."""

    def __init__(
        self, limit_bytes: int, cgroup_parent: str | None, pids: Callable[[], list[int]], *, has_own_shm: bool
    ) -> None:
        self._pids = pids
        self._limit_bytes = limit_bytes
        self._has_own_shm = has_own_shm
        self._group = self._own_group = MemoryGroup.create(Path(cgroup_parent), limit_bytes) if cgroup_parent else None
        self._is_watching = True
        self._next_look = 0.0
        self._was_over = False

    def enter(self) -> None:
        """Runs in the command's process, before the command."""
        if self._group is not None:
            self._group.join()

    def started(self, pid: int, *, in_container: bool) -> str:
        """Returns how the limit is enforced."""
        if in_container:
            self._group = MemoryGroup.around(pid, self._limit_bytes)
        self._is_watching = self._group is None or not (in_container or self._group.holds(pid))
        return "by watching" if self._is_watching else "by a cgroup"

    def exceeded(self) -> int | None:
        """The use in bytes, if it has broken the limit."""
        if self._group is not None and (peak_bytes := self._group.killed_at_bytes()) is not None:
            return peak_bytes
        if not self._is_watching or time.monotonic() < self._next_look:
            return None
        began = time.process_time()
        used_bytes = self._measure()
        # Twice in a row: between vfork and exec, a child shows all of its parent's memory as its own.
        was_over, self._was_over = self._was_over, used_bytes > self._limit_bytes
        rest_seconds = max(_MIN_INTERVAL_SECONDS, (time.process_time() - began) * _REST_FACTOR)
        self._next_look = time.monotonic() + (0 if self._was_over else rest_seconds)
        return used_bytes if was_over and self._was_over else None

    def close(self) -> None:
        if self._own_group is not None:
            self._own_group.remove()

    def _measure(self) -> int:
        """Private and shared memory. Pages of files do not count: the kernel can drop them."""
        pids = self._pids()
        shm_bytes = _private_shm_bytes(pids) if self._has_own_shm else 0
        resident = [_sizes(pid, "status", b"RssAnon", b"RssShmem") or (0, 0) for pid in pids]
        if (at_most_bytes := _total(resident, shm_bytes)) <= self._limit_bytes:
            return at_most_bytes
        # That counted a shared page once for each process. The exact figure costs a walk of the page tables.
        return memory_of(pids, shm_bytes)


def memory_of(pids: list[int], shm_bytes: int = 0) -> int:
    """Private and shared memory, with a page that several of the processes share counted once."""
    shares = [
        _sizes(pid, "smaps_rollup", b"Pss_Anon", b"Pss_Shmem") or _sizes(pid, "status", b"RssAnon", b"RssShmem")
        for pid in pids
    ]
    return _total([share for share in shares if share], shm_bytes)


def _total(sizes: list[tuple[int, int]], shm_bytes: int) -> int:
    return sum(private for private, _ in sizes) + max(sum(shared for _, shared in sizes), shm_bytes)


def _sizes(pid: int, name: str, private_key: bytes, shared_key: bytes) -> tuple[int, int] | None:
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            values = {key: value for key, _, value in (line.partition(b":") for line in file)}
        return int(values[private_key].split()[0]) * 1024, int(values[shared_key].split()[0]) * 1024
    except (OSError, KeyError):
        return None


def _private_shm_bytes(pids: list[int]) -> int:
    """Files in a sandbox's /dev/shm take memory even while no process maps them."""
    # Parents come first, and those outside the sandbox have the machine's.
    for path in (f"/proc/{pid}/root/dev/shm" for pid in pids):
        with contextlib.suppress(OSError):
            if not os.path.exists("/dev/shm") or not os.path.samefile(path, "/dev/shm"):
                usage = os.statvfs(path)
                return (usage.f_blocks - usage.f_bfree) * usage.f_frsize
    return 0
