"""Files that must outlast a power cut, and locks on files."""

import os
import sys
from pathlib import Path


def write_private(path: Path, text: str) -> None:
    """Replaces a file, all at once, with one that only its owner can read."""
    draft = path.with_name(path.name + ".draft")
    draft.unlink(missing_ok=True)
    try:
        with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w", encoding="utf-8") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, path)
    except OSError as error:
        draft.unlink(missing_ok=True)
        error.filename = str(path)
        raise


def make_durable(path: Path) -> None:
    """A file's content, or the names in a folder."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def try_lock(descriptor: int, *, exclusive: bool) -> bool:
    """Off Linux, where only the client runs, it always succeeds."""
    if sys.platform != "linux":
        return True
    import fcntl

    try:
        fcntl.flock(descriptor, (fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH) | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_locked(path: Path) -> bool:
    """Whether a process holds it exclusively. It raises if that cannot be told, as when no descriptor is left."""
    try:
        with open(path, "rb") as file:
            return not try_lock(file.fileno(), exclusive=False)
    except (FileNotFoundError, NotADirectoryError):
        return False
