"""Copies listed files into folders that no job can reach yet: in parts, in parallel, and through the cache."""

import errno
import os
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from trainshed.spec.units import describe_size
from trainshed.storage.cache import InputCache, on_disk
from trainshed.storage.folder import FolderStore
from trainshed.storage.late_fill import LateFill, can_fill_late
from trainshed.storage.listing import Listing
from trainshed.storage.store import PART_BYTES, Item, StorageError, Store
from trainshed.storage.workers import run_each

_WORKERS = 8
#: Less than this is written to the cache at once, where the very next job finds it.
_LATE_FILL_BYTES = 64 * 2**20


@dataclass(slots=True)
class _File:
    store: Store
    item: Item
    target: str
    mode: int
    #: A bucket's file, which the cache has or is to get.
    is_cached: bool
    is_new: bool
    parts_left: int
    #: The kernel lets one thread write to a file at a time, and the others would spin there.
    writing: threading.Lock = field(default_factory=threading.Lock)


class CopyIn:
    """One copy of several listings, each into its own new folder."""

    def __init__(self, listings: Mapping[Path, Listing], cache: InputCache, programs: Path | None = None) -> None:
        """Files in the folder `programs` are made executable, as a bucket does not record which ones were."""
        self._listings, self._cache = listings, cache
        self._files = [
            self._plan(listing.place.store, item, f"{folder}/{name}", 0o777 if folder == programs else 0o666)
            for folder, listing in listings.items()
            for name, item in listing.files.items()
        ]
        self._lock = threading.Lock()
        self._cache_drafts: Path | None = None
        self.total_bytes = sum(file.item.size_bytes for file in self._files)
        self.done_bytes = self.cached_bytes = 0

    def run(self, give_up: Callable[[], bool]) -> LateFill | None:
        """Returns the cache's unfinished work. Raises StorageError or Cancelled, leaving the folders unfinished."""
        needed_bytes = sum(listing.disk_bytes for listing in self._listings.values())
        new_bytes = sum(on_disk(file.item.size_bytes) for file in self._files if file.is_new)
        try:
            for folder, listing in self._listings.items():
                folder.mkdir(parents=True)
                for name in listing.folders:
                    (folder / name).mkdir()
            self._make_room(needed_bytes)
            is_late = new_bytes >= _LATE_FILL_BYTES and can_fill_late(next(iter(self._listings)))
            with self._cache.room_for(0 if is_late else new_bytes, needed_bytes) as self._cache_drafts:
                parts = ((file, part * PART_BYTES) for file in self._files for part in range(_parts(file.item)))
                run_each(self._copy_part, parts, _WORKERS, give_up)
            return self._late_fill() if is_late else None
        except OSError as error:
            advice = " Free some space on the server." if error.errno in (errno.ENOSPC, errno.EDQUOT) else ""
            raise StorageError(f"The copy could not be written: {error.strerror}.{advice}") from None

    def _plan(self, store: Store, item: Item, target: str, mode: int) -> _File:
        is_worth_caching = item.size_bytes > 0 and not isinstance(store, FolderStore)
        is_cached = is_worth_caching and self._cache.has(store, item)
        return _File(store, item, target, mode, is_cached, is_worth_caching and not is_cached, _parts(item))

    def _late_fill(self) -> LateFill:
        new = {file.target: self._cache.path_of(file.store, file.item) for file in self._files if file.is_new}
        places = {
            folder: {name: place for name in listing.files if (place := new.get(f"{folder}/{name}"))}
            for folder, listing in self._listings.items()
        }
        return LateFill(self._cache, places)

    def _make_room(self, needed_bytes: int) -> None:
        folder = next(iter(self._listings))
        if (short_bytes := needed_bytes - shutil.disk_usage(folder).free) > 0:
            if short_bytes <= self._cache.size_bytes():
                self._cache.free_up(short_bytes)
            require_room(needed_bytes, shutil.disk_usage(folder).free)

    def _copy_part(self, task: tuple[_File, int]) -> None:
        file, start = task
        end = min(start + PART_BYTES, file.item.size_bytes)
        if file.item.size_bytes == 0 and file.store.find(file.item.path) is None:
            os.mkdir(file.target)  # it was a folder's marker
            return
        with _opened(file.target, os.O_RDWR | os.O_CREAT, file.mode) as target:
            from_cache = file.is_cached and self._read_cache(file, target, start, end)
            if not from_cache and end > start:
                data = file.store.read(file.item, start, end)
                with file.writing:
                    with suppress(OSError):  # it only makes the write quicker
                        os.posix_fallocate(target, start, len(data))
                    _write(target, data, start)
            if file.is_new and self._cache_drafts is not None:
                self._fill_cache(file, self._cache_drafts, target, start, end)
        with self._lock:
            self.done_bytes += end - start
            self.cached_bytes += end - start if from_cache else 0

    def _read_cache(self, file: _File, target: int, start: int, end: int) -> bool:
        with suppress(FileNotFoundError), _opened(self._cache.path_of(file.store, file.item), os.O_RDONLY) as source:
            return _clone(source, target, start, end)
        return False

    def _fill_cache(self, file: _File, drafts: Path, source: int, start: int, end: int) -> None:
        """A failure costs the job nothing: the file then never has all its parts, and is not kept."""
        draft = drafts / str(id(file))
        with suppress(OSError), _opened(draft, os.O_WRONLY | os.O_CREAT, 0o600) as target:
            if _clone(source, target, start, end):
                with self._lock:
                    file.parts_left -= 1
                    is_whole = file.parts_left == 0
                if is_whole:
                    draft.rename(self._cache.path_of(file.store, file.item))


def require_room(needed_bytes: int, free_bytes: int) -> None:
    if needed_bytes > free_bytes:
        sizes = f"need {describe_size(needed_bytes)}, and the server's disk has {describe_size(free_bytes)} free"
        advice = "Take a part of them, free some space, or put them on a host or NFS storage, which is mounted"
        raise StorageError(f"The files to copy in {sizes}. {advice}.", code="no_room")


def _parts(item: Item) -> int:
    return max(-(-item.size_bytes // PART_BYTES), 1)


@contextmanager
def _opened(path: Path | str, flags: int, mode: int = 0) -> Iterator[int]:
    descriptor = os.open(path, flags, mode)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def _write(target: int, data: bytes | memoryview, start: int) -> None:
    while data:
        written = os.pwrite(target, data, start)
        data, start = data[written:], start + written


def _clone(source: int, target: int, start: int, end: int) -> bool:
    """Shares the blocks where the file system can, as XFS and Btrfs do. False if the source is too short."""
    with suppress(OSError, AttributeError):  # conda's Python lacks the call
        while start < end and (copied := os.copy_file_range(source, target, end - start, start, start)):
            start += copied
    rest = os.pread(source, end - start, start)  # between two file systems, all of it
    _write(target, rest, start)
    return len(rest) == end - start
