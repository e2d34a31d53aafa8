"""A replica's memory cgroup: ours or its container's. Nothing here raises: without a group, memory is watched."""

import contextlib
import os
from pathlib import Path
from typing import Self

#: What the systemd unit's `DelegateSubgroup=` names.
_SERVER_GROUP = "server"


def delegated_parent(root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")) -> Path | None:
    """The group in which the server may make others, if there is one. It only reads.

    A group that shares out memory may hold no process itself, so the server must have been started one level down.
    """
    with contextlib.suppress(OSError):
        for line in membership.read_text().splitlines():
            if line.startswith("0::/") and (own := root / line.removeprefix("0::/")).name == _SERVER_GROUP:
                is_delegated = os.getxattr(own.parent, "user.delegate") == b"1" and os.access(own.parent, os.W_OK)
                if is_delegated and "memory" in (own.parent / "cgroup.controllers").read_text().split():
                    return own.parent
    return None


class MemoryGroup:
    def __init__(self, path: Path, limit_bytes: int) -> None:
        self._path = path
        self._limit_bytes = limit_bytes

    @classmethod
    def create(cls, parent: Path, limit_bytes: int) -> Self | None:
        group = cls(parent / f"replica-{os.urandom(8).hex()}", limit_bytes)
        try:
            (parent / "cgroup.subtree_control").write_text("+memory")
            group._path.mkdir()
            (group._path / "memory.max").write_text(str(limit_bytes))
            (group._path / "memory.oom.group").write_text("1")
        except OSError:
            group.remove()
            return None
        with contextlib.suppress(OSError):  # absent where swap is not accounted
            (group._path / "memory.swap.max").write_text("0")
        return group

    @classmethod
    def around(cls, pid: int, limit_bytes: int, root: Path = Path("/sys/fs/cgroup")) -> Self | None:
        """The group in which an engine holds a process to that limit, if it does."""
        with contextlib.suppress(OSError):
            for line in Path(f"/proc/{pid}/cgroup").read_text().splitlines():
                _, controllers, name = line.split(":", 2)
                own = root / controllers / name.lstrip("/")
                for group in (cls(own, limit_bytes), cls(own.parent, limit_bytes)):
                    stated = next(iter(group._read("memory.max") or group._read("memory.limit_in_bytes")), "")
                    # The kernel rounds it down to whole pages.
                    if stated.isdecimal() and 0 <= limit_bytes - int(stated) < os.sysconf("SC_PAGE_SIZE"):
                        return group
        return None

    def join(self) -> None:
        with contextlib.suppress(OSError):
            (self._path / "cgroup.procs").write_text(str(os.getpid()))

    def holds(self, pid: int) -> bool:
        return str(pid) in self._read("cgroup.procs")

    def killed_at_bytes(self) -> int | None:
        """The peak use, if the kernel has killed for this group's limit, and not for the machine's."""
        words = self._read("memory.events") or self._read("memory.oom_control")
        counts = dict(zip(words[::2], words[1::2], strict=False))
        # cgroup v1 does not count "oom", only how often the limit was reached.
        at_limit = {counts.get("oom", "0"), *self._read("memory.failcnt"), *self._read("memory.memsw.failcnt")}
        if at_limit == {"0"} or counts.get("oom_kill", "0") == "0":
            return None
        peak = self._read("memory.peak")  # since Linux 5.19
        return int(peak[0]) if peak else self._limit_bytes

    def remove(self) -> None:
        with contextlib.suppress(OSError):
            self._path.rmdir()

    def _read(self, name: str) -> list[str]:
        try:
            return (self._path / name).read_text().split()
        except OSError:
            return []
