"""Adds a home's files to a tar file and to its manifest."""

import hashlib
import io
import os
import stat
import tarfile
from collections.abc import Callable
from pathlib import Path

from trainshed.backup.contents import is_bulky, is_saved, is_written_by_jobs
from trainshed.backup.manifest import HOME, MANIFEST, MANIFEST_HASH, Entry, Manifest
from trainshed.backup.room import require_room
from trainshed.backup.walk import Found, is_larger, walk
from trainshed.home import Home
from trainshed.spec.errors import Unavailable

#: A job can make a file of any length at no cost. Writing out its holes would fill the backup's disk.
_MAX_HOLES_BYTES = 2**30


class Packer:
    def __init__(self, tar: tarfile.TarFile, manifest: Manifest, home: Home, max_output_bytes: int | None) -> None:
        self._tar, self._manifest, self._home, self._max_output_bytes = tar, manifest, home, max_output_bytes
        self._versions: dict[str, tuple[int, ...]] = {}
        self._left_out: set[str] = set()
        self._members = 0
        self.on_progress: Callable[[int], None] = lambda written_bytes: None

    def add_home(self) -> None:
        """A second call adds what is new or has changed. What has gone since the first stays."""
        self._manifest.missed.clear()
        folder = os.open(self._home.path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            for found in walk(folder, "", self._is_wanted, self._miss):
                if self._versions.get(found.path) != _version(found.status):
                    self._add(found)
        finally:
            os.close(folder)

    def add_file(self, name: str, file: Path) -> None:
        with open(file, "rb") as source:
            self._write(name, os.fstat(source.fileno()), source.fileno())

    def finish(self) -> None:
        manifest, entries = self._manifest, self._manifest.entries
        manifest.left_out = sorted(self._left_out)
        for name in sorted(entries):  # a folder may have grown too large, or made way for a link, in the meantime
            parent = name.rpartition("/")[0]
            is_orphan = parent not in ("", HOME) and (parent not in entries or entries[parent].kind != "folder")
            if is_orphan or name.removeprefix(f"{HOME}/") in self._left_out:
                del entries[name]
        text = manifest.dump()
        checksum = f"{hashlib.sha256(text).hexdigest()}  {MANIFEST}\n".encode()
        for name, content in ((MANIFEST, text), (MANIFEST_HASH, checksum)):
            info = tarfile.TarInfo(name)
            info.size, info.mode, info.mtime = len(content), 0o600, int(manifest.created_at)
            self._tar.addfile(info, io.BytesIO(content))

    def _is_wanted(self, found: Found) -> bool:
        limit_bytes = self._max_output_bytes
        may_be_left_out = stat.S_ISDIR(found.status.st_mode) and is_bulky(self._home, found.path)
        if limit_bytes is not None and may_be_left_out and is_larger(found, limit_bytes):
            self._left_out.add(found.path)
        return found.path not in self._left_out and is_saved(self._home, found.path)

    def _miss(self, path: str, why: str) -> None:
        """One job must not be able to keep everyone's backup from being made."""
        if not is_written_by_jobs(self._home, path):
            raise Unavailable(f"Cannot back up {self._home.path / path}: {why}. No backup was made.")
        self._manifest.missed[path] = why

    def _add(self, found: Found) -> None:
        status, source, target = found.status, None, ""
        try:
            if stat.S_ISLNK(status.st_mode):
                target = os.readlink(found.name, dir_fd=found.folder)
            elif stat.S_ISREG(status.st_mode):
                source = found.open(os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
                status = os.fstat(source)
            elif not stat.S_ISDIR(status.st_mode):
                return None  # a FIFO or a socket holds nothing
        except FileNotFoundError:
            return None
        except OSError as error:
            return self._miss(found.path, str(error.strerror))
        try:
            if stat.S_IFMT(status.st_mode) != stat.S_IFMT(found.status.st_mode):
                self._miss(found.path, "it changed while it was being read")
            elif source is not None and is_written_by_jobs(self._home, found.path) and _is_hollow(source, status):
                self._miss(found.path, "it is a sparse file with over 1 GiB of holes")
            elif self._write(f"{HOME}/{found.path}", status, source, target):
                self._versions[found.path] = _version(status)
            else:
                self._miss(found.path, "it changed while it was being read")
        finally:
            if source is not None:
                os.close(source)

    def _write(self, name: str, status: os.stat_result, source: int | None, target: str = "") -> bool:
        """A file that grows is taken as long as it was. False for one that became shorter."""
        info, reader = tarfile.TarInfo(name), None
        info.mode, info.mtime = status.st_mode & 0o777, max(int(status.st_mtime), 0)
        if source is None:
            info.type, info.linkname = tarfile.SYMTYPE if target else tarfile.DIRTYPE, target
        else:
            require_room(Path(str(self._tar.name)).parent, status.st_size)
            info.size, reader = status.st_size, _Reader(source, lambda: self.on_progress(self._tar.offset))
        self._tar.addfile(info, reader)
        self._members += 1
        if reader is not None and reader.fell_short:
            return False
        self._manifest.entries[name] = Entry(
            kind="file" if reader else "link" if target else "folder",
            mode=info.mode,
            mtime_ns=status.st_mtime_ns,
            member=self._members - 1,
            size_bytes=info.size,
            sha256=reader.hash.hexdigest() if reader else "",
            target=target,
            owner=None if status.st_uid == os.geteuid() else [status.st_uid, status.st_gid],
        )
        return True


class _Reader:
    """Gives as much as it is asked for, since the member's length has been written already."""

    def __init__(self, descriptor: int, on_read: Callable[[], None]) -> None:
        self._descriptor, self._on_read, self._offset = descriptor, on_read, 0
        self.hash, self.fell_short = hashlib.sha256(), False

    def read(self, size: int = 0, /) -> bytes:
        data = os.pread(self._descriptor, size, self._offset)
        self._offset += size
        self.fell_short |= len(data) < size
        self.hash.update(data)
        self._on_read()
        return data.ljust(size, b"\0")


def _version(status: os.stat_result) -> tuple[int, ...]:
    if stat.S_ISDIR(status.st_mode):
        return (status.st_mode,)
    return status.st_mode, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def _is_hollow(descriptor: int, status: os.stat_result) -> bool:
    # On a disk that compresses, a file without holes takes few blocks too.
    is_light = status.st_size - status.st_blocks * 512 > _MAX_HOLES_BYTES
    return is_light and os.lseek(descriptor, 0, os.SEEK_HOLE) < status.st_size
