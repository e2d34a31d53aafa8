"""A container's mounts. The engine takes them by path, so what it mounted is compared with what was checked."""

import contextlib
import os
from pathlib import Path

from trainshed.agent.container.plan import ContainerError
from trainshed.agent.records import Sandbox
from trainshed.agent.view import Entry, Kind, container_view, pin


class Mounts:
    def __init__(self, sandbox: Sandbox, empty_folder: Path) -> None:
        self.entries = [
            Entry(Kind.READ, empty_folder.resolve(), entry.target) if entry.kind is Kind.COVER else entry
            for entry in container_view(sandbox)
        ]
        storages = [Path(target) for _, target, _ in sandbox.mounts]
        # Held open, so that no other file can get the same number meanwhile.
        self._pinned = {
            entry.target: pin(entry.source) for entry in self.entries if any(map(entry.target.is_relative_to, storages))
        }

    def verify(self, pid: int) -> None:
        """`pid` is a process of the container. Another job may have swapped a link in for a source."""
        for target, descriptor in self._pinned.items():
            try:
                is_same = os.path.samestat(_status_inside(pid, target), os.fstat(descriptor))
            except OSError as error:
                raise ContainerError(f"Cannot check the mount at {target}: {error.strerror}. Try again.") from None
            if not is_same:
                raise ContainerError(
                    f"{target} is not what was to be mounted there. If the image has a symbolic link on that path, "
                    "choose another. Otherwise the folder was replaced while the job was starting."
                )

    def close(self) -> None:
        while self._pinned:
            os.close(self._pinned.popitem()[1])


def _status_inside(pid: int, path: Path) -> os.stat_result:
    """Of the path, or of the first link on the way: that would be followed among the machine's files."""
    with contextlib.ExitStack() as stack:
        stack.callback(os.close, descriptor := os.open(f"/proc/{pid}/root", os.O_PATH))
        for name in path.parts[1:]:
            with contextlib.suppress(NotADirectoryError):
                stack.callback(os.close, descriptor := os.open(name, os.O_PATH | os.O_NOFOLLOW, dir_fd=descriptor))
        return os.fstat(descriptor)
