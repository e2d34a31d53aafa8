"""Opens what lies in a folder that a job can write to, following no link on the way."""

import errno
import os
import stat
from pathlib import PurePosixPath


def open_beneath(folder: str, path: str, *, is_folder: bool = False) -> int:
    """A descriptor for the regular file, or the folder, at `path` under `folder`. Raises OSError for anything else."""
    names = PurePosixPath(path).parts
    if path.startswith("/") or ".." in names:
        raise OSError(errno.EINVAL, "the path leads out of its folder", path)
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    for position, name in enumerate(names, start=1):
        kind = os.O_DIRECTORY if is_folder or position < len(names) else os.O_NONBLOCK | os.O_NOCTTY
        try:
            inner = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | kind, dir_fd=descriptor)
        finally:
            os.close(descriptor)
        descriptor = inner
    if not is_folder and not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a regular file", path)
    return descriptor
