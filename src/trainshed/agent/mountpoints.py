"""Mount points that must be made on the machine itself. The last replica that uses one removes it."""

import contextlib
import fcntl
import os
import stat
from collections.abc import Iterator
from pathlib import Path

#: An odd mode, by which the supervisors of other replicas know such a mount point.
_MODE = 0o1701


@contextlib.contextmanager
def borrowed(target: Path, *, is_folder: bool) -> Iterator[None]:
    """Removing a mount point would undo the mounts on it in every sandbox, so each user holds a lock."""
    with contextlib.ExitStack() as stack:
        for path in [*reversed(target.parents), target]:
            if (descriptor := _hold(path, is_folder or path != target)) is not None:
                stack.callback(_release, path, descriptor)
        yield


def _hold(path: Path, is_folder: bool) -> int | None:
    while True:
        if not os.path.lexists(path):
            with contextlib.suppress(FileExistsError):
                os.mkdir(path, _MODE) if is_folder else os.mknod(path, stat.S_IFREG | _MODE)
        with contextlib.suppress(FileNotFoundError):
            # The last bit may be lost to the umask, and a folder may inherit the setgid bit.
            if path.lstat().st_mode & 0o1776 != _MODE & 0o1776:
                return None
            descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            fcntl.flock(descriptor, fcntl.LOCK_SH)
            if os.fstat(descriptor).st_nlink:
                return descriptor
            os.close(descriptor)


def _release(path: Path, descriptor: int) -> None:
    with contextlib.suppress(OSError):
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if path.is_dir():
            path.rmdir()
        elif not path.stat().st_size:
            path.unlink()
    os.close(descriptor)
