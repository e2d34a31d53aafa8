"""Lists a home that jobs are writing to. Each step is taken from an open folder, and follows no link."""

import os
import stat
from collections.abc import Callable, Iterator
from dataclasses import dataclass

_FOLDER = os.O_RDONLY | os.O_DIRECTORY
# So that whatever is saved can be restored, into a home with a longer path too.
_MAX_DEPTH, _MAX_PATH_BYTES = 100, 3000


@dataclass(frozen=True)
class Found:
    """Of use only until the walk goes on."""

    path: str
    status: os.stat_result
    folder: int

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    def open(self, flags: int) -> int:
        # Only an administrator can make a link in the home itself, and does so to move a part to another disk.
        return os.open(self.name, flags | (os.O_NOFOLLOW if "/" in self.path else 0), dir_fd=self.folder)


def walk(folder: int, path: str, wanted: Callable[[Found], bool], miss: Callable[[str, str], None]) -> Iterator[Found]:
    """Folders come before what they hold. `miss` is told what could not be looked at, and why."""
    for name in sorted(os.listdir(folder)):
        inner = f"{path}/{name}" if path else name
        try:
            found = Found(inner, os.stat(name, dir_fd=folder, follow_symlinks=False), folder)
            if not wanted(found):
                continue
            if not path and stat.S_ISLNK(found.status.st_mode):
                if not os.access(name, os.F_OK, dir_fd=folder):
                    miss(inner, "it is a link that leads nowhere")
                    continue
                found = Found(inner, os.stat(name, dir_fd=folder), folder)
            if inner.count("/") > _MAX_DEPTH or len(os.fsencode(inner)) > _MAX_PATH_BYTES:
                miss(inner, "its path is too long")
                continue
            below = found.open(_FOLDER) if stat.S_ISDIR(found.status.st_mode) else None
        except FileNotFoundError:
            continue
        except OSError as error:
            miss(inner, str(error.strerror))
            continue
        try:
            yield found
            if below is not None:
                yield from walk(below, inner, wanted, miss)
        finally:
            if below is not None:
                os.close(below)


def is_larger(found: Found, limit_bytes: int) -> bool:
    """Of a folder, with all that it holds."""
    folder = found.open(_FOLDER)
    try:
        for each in walk(folder, found.path, lambda _: True, lambda path, why: None):
            limit_bytes -= each.status.st_size if stat.S_ISREG(each.status.st_mode) else 0
            if limit_bytes < 0:
                return True
        return False
    finally:
        os.close(folder)
