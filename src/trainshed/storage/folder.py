"""A folder that jobs can change while the server reads or writes it.

Every step is taken from an open descriptor and follows no link, so nothing that a job plants or swaps leads elsewhere.
"""

import errno
import hashlib
import os
import secrets
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainshed.spec.locations import join
from trainshed.storage.fence import Fence
from trainshed.storage.store import Changed, Item, Kind, StorageError, Unreachable

_STEP = os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW


class FolderStore:
    def __init__(self, root: Path, check_root: Callable[[int], None] | None = None, fence: Fence | None = None) -> None:
        """`root` is a real path. `check_root` is given its descriptor at every use, and may raise."""
        self.root, self._check_root, self._fence = root, check_root, fence
        self.identity = str(root)

    def find(self, path: str) -> Item | None:
        parent, _, name = path.rpartition("/")
        with self._explained("read", path), suppress(FileNotFoundError), self._open(parent) as folder:
            return _item(path, os.stat(name or ".", dir_fd=folder, follow_symlinks=False))
        return None

    def walk(self, path: str) -> Generator[Item]:
        if (top := self.find(path)) is None or top.kind is not Kind.FOLDER:
            return
        yield top
        folders = [path]
        while folders:
            for item in self._children(folders.pop()):
                if self._fence is not None and self._fence.bars(item.path):
                    item = Item(item.path, Kind.OTHER)
                yield item
                if item.kind is Kind.FOLDER:
                    folders.append(item.path)

    def read(self, item: Item, start: int, end: int) -> bytes:
        with self._explained("read", item.path), self.open_file(item.path) as file:
            data = os.pread(file, end - start, start)
            if len(data) != end - start or _item(item.path, os.fstat(file)) != item:
                raise self._changed(item.path)
            return data

    @contextmanager
    def open_file(self, path: str) -> Iterator[int]:
        """Raises Changed unless a regular file is there."""
        parent, _, name = path.rpartition("/")
        with self._explained("read", path):
            try:
                with self._open(parent) as folder:
                    if not stat.S_ISREG(os.stat(name, dir_fd=folder, follow_symlinks=False).st_mode):
                        raise self._changed(path)
                    file = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            except FileNotFoundError:
                raise self._changed(path) from None
        try:
            if not stat.S_ISREG(os.fstat(file).st_mode):
                raise self._changed(path)
            yield file
        finally:
            os.close(file)

    def write(self, item: Item, parts: Iterator[bytes | memoryview]) -> None:
        parent, _, name = item.path.rpartition("/")
        # The same for the same source, so that a second try replaces what a killed server left.
        draft = f".trainshed-{hashlib.sha256(os.fsencode(name + item.version)).hexdigest()[:16]}.part"
        with self._explained("write", item.path), self._open(parent, create=True) as folder:
            _remove(draft, folder)
            try:
                with open(os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder), "wb") as file:
                    file.writelines(parts)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
            finally:
                _remove(draft, folder)

    def remove(self, path: str) -> None:
        parent, _, name = path.rpartition("/")
        with self._explained("write", path), suppress(FileNotFoundError), self._open(parent) as folder:
            _remove(name, folder)

    def move(self, path: str, target: str) -> None:
        (parent, _, name), (new_parent, _, new_name) = path.rpartition("/"), target.rpartition("/")
        with (
            self._explained("write", target),
            self._explained("write", path),
            self._open(parent) as folder,
            self._open(new_parent, create=True) as new_folder,
        ):
            os.rename(name, new_name, src_dir_fd=folder, dst_dir_fd=new_folder)

    def try_writing(self, folder: str) -> None:
        """In the nearest folder that exists, so that none is made."""
        while self.find(folder) is None:
            folder = folder.rpartition("/")[0]
        name = f".trainshed-trial-{secrets.token_hex(4)}"
        with self._explained("write", folder), self._open(folder) as descriptor:
            os.close(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=descriptor))
            _remove(name, descriptor)

    def _children(self, path: str) -> list[Item]:
        items = []
        with self._explained("list", path), suppress(FileNotFoundError), self._open(path) as folder:
            readable = os.open(".", os.O_RDONLY | os.O_DIRECTORY, dir_fd=folder)
            try:
                for name in sorted(os.listdir(readable)):
                    with suppress(FileNotFoundError):
                        items.append(_item(join(path, name), os.stat(name, dir_fd=folder, follow_symlinks=False)))
            finally:
                os.close(readable)
        return items

    @contextmanager
    def _open(self, path: str, *, create: bool = False) -> Iterator[int]:
        folder = os.open("/", _STEP)
        try:
            try:
                for name in self.root.parts[1:]:
                    folder = _step(folder, name)
            except (FileNotFoundError, NotADirectoryError):
                message = f"There is no folder {self.root} on the server's machine, or a link has taken its place."
                raise Unreachable(message, code="unknown_path") from None
            if self._check_root is not None:
                self._check_root(folder)
            for name in filter(None, path.split("/")):
                if create:
                    with suppress(FileExistsError):
                        os.mkdir(name, dir_fd=folder)
                folder = _step(folder, name)
            yield folder
        finally:
            os.close(folder)

    @contextmanager
    def _explained(self, verb: str, path: str) -> Iterator[None]:
        if self._fence is not None and self._fence.bars(path, writing=verb == "write"):
            message = f"Cannot {verb} {path or '.'!r}: it lies in the server's home or software. Choose another folder."
            raise StorageError(message, code="access_denied")
        try:
            yield
        except OSError as error:
            is_link = error.errno in (errno.ENOTDIR, errno.ELOOP)
            cause = "a part of its path is a file or a link, and links are not followed" if is_link else error.strerror
            raise StorageError(f"Cannot {verb} {path or '.'!r}: {cause}.") from None

    def _changed(self, path: str) -> Changed:
        return Changed(f"{path!r} changed while it was being read.")


def _step(folder: int, name: str) -> int:
    if name == "..":
        raise NotADirectoryError(errno.ENOTDIR, name)
    inner = os.open(name, _STEP, dir_fd=folder)
    os.close(folder)
    return inner


def _remove(name: str, folder: int) -> None:
    with suppress(FileNotFoundError):
        os.unlink(name, dir_fd=folder)


def _item(path: str, status: os.stat_result) -> Item:
    if not stat.S_ISREG(status.st_mode):
        return Item(path, Kind.FOLDER if stat.S_ISDIR(status.st_mode) else Kind.OTHER)
    # A program can set a file's modification time back, but not its change time.
    version = f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
    return Item(path, Kind.FILE, status.st_size, version, status.st_ctime, status.st_mtime_ns)
