"""Lets the server and a job of another user change the same files, through the server's group."""

import contextlib
import os
import stat


def share_tree(folder: str) -> None:
    """Gives the group its owner's rights on what this user owns there. It follows no link."""
    with contextlib.suppress(OSError):
        for _, _, names, descriptor in os.fwalk(folder):
            for name in (".", *names):
                share(name, descriptor)


def share(path: str, parent: int | None = None) -> None:
    with contextlib.suppress(OSError):
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY, dir_fd=parent)
        try:
            mode = os.fstat(descriptor).st_mode
            inherited = stat.S_ISGID if stat.S_ISDIR(mode) else 0
            os.fchmod(descriptor, mode & 0o777 | (mode & 0o700) >> 3 | inherited)
        finally:
            os.close(descriptor)
