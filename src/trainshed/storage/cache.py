"""Objects that jobs have been given before. Jobs get copies of these files, never the files themselves."""

import hashlib
import os
import secrets
import shutil
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainshed.agent.records import boot_id
from trainshed.storage.store import Item, Store

#: The cache does not grow into the last of the disk, where jobs write their checkpoints.
_SPARE_BYTES = 10 * 2**30
_BLOCK_BYTES = 4096


def on_disk(size_bytes: int) -> int:
    return -(-size_bytes // _BLOCK_BYTES) * _BLOCK_BYTES


class InputCache:
    """Least recently used files go first. Any file may go at any moment, so a reader must be ready to fetch it."""

    def __init__(self, folder: Path, max_bytes: int) -> None:
        self._files, self._drafts, self._max_bytes = folder / "files", folder / "drafts", max_bytes
        self._lock = threading.Lock()
        self._promised_bytes = 0
        # Syncing each file would slow every copy, so those of an earlier boot, which may be torn, do not count.
        self._boot_id = boot_id()
        shutil.rmtree(self._drafts, ignore_errors=True)

    def path_of(self, store: Store, item: Item) -> Path:
        key = "\n".join((self._boot_id, store.identity, item.path, item.version))
        return self._files / hashlib.sha256(key.encode()).hexdigest()

    def has(self, store: Store, item: Item) -> bool:
        """Whoever asks is about to use it."""
        with suppress(FileNotFoundError):
            os.utime(self.path_of(store, item))
            return True
        return False

    def size_bytes(self) -> int:
        return sum(size for _, size, _ in self._entries())

    def free_up(self, size_bytes: int) -> None:
        with self._lock:
            entries = self._entries()
            self._shrink(entries, sum(size for _, size, _ in entries) - size_bytes)

    @contextmanager
    def room_for(self, size_bytes: int, other_bytes: int) -> Iterator[Path | None]:
        """A folder for drafts that add up to this size, or None. `other_bytes` are about to be written beside them."""
        if not size_bytes or not self._promise(size_bytes, other_bytes):
            yield None
            return
        drafts = self._drafts / secrets.token_hex(8)
        try:
            drafts.mkdir(parents=True)
            yield drafts
        finally:
            shutil.rmtree(drafts, ignore_errors=True)
            with self._lock:
                self._promised_bytes -= size_bytes

    def _promise(self, size_bytes: int, other_bytes: int) -> bool:
        with self._lock:
            self._files.mkdir(mode=0o700, parents=True, exist_ok=True)
            entries = self._entries()
            room = sum(size for _, size, _ in entries) + shutil.disk_usage(self._files).free - other_bytes
            keep_bytes = min(self._max_bytes, room - _SPARE_BYTES) - self._promised_bytes - size_bytes
            if keep_bytes >= 0:
                self._shrink(entries, keep_bytes)
                self._promised_bytes += size_bytes
            return keep_bytes >= 0

    def _entries(self) -> list[tuple[int, int, str]]:
        """When each was last used, its size, and its path."""
        entries = []
        with suppress(FileNotFoundError), os.scandir(self._files) as files:
            for file in files:
                with suppress(FileNotFoundError):
                    entries.append((file.stat().st_mtime_ns, on_disk(file.stat().st_size), file.path))
        return entries

    def _shrink(self, entries: list[tuple[int, int, str]], keep_bytes: int) -> None:
        for _, size_bytes, path in sorted(entries, reverse=True):
            keep_bytes -= size_bytes
            if keep_bytes < 0:
                Path(path).unlink(missing_ok=True)
