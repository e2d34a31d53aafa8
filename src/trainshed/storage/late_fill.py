"""Fills the cache from a job's copies while the job runs, so that its start does not wait for a second write.

The job may change those files meanwhile. It cannot set back their change time, so one is kept only if that time is
still what it was before the job could reach it.
"""

import logging
import os
import re
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from trainshed.storage.cache import InputCache, on_disk

logger = logging.getLogger(__name__)


def can_fill_late(folder: Path) -> bool:
    """Only on ext4. XFS and Btrfs share the blocks at no cost, and tmpfs and NFS may not record a change in time."""
    status = folder.stat()
    device = f"{os.major(status.st_dev)}:{os.minor(status.st_dev)}"
    mounts = Path("/proc/self/mountinfo").read_text(errors="replace")
    has_fine_times = status.st_ctime_ns % 10**9 != 0
    return has_fine_times and re.search(rf"^\d+ \d+ {device} .* - ext4 ", mounts, re.MULTILINE) is not None


class LateFill:
    """Make it before the job can reach the folders, which may then be renamed. Run it once."""

    def __init__(self, cache: InputCache, places: Mapping[Path, Mapping[str, Path]]) -> None:
        """By folder and name, each file's place in the cache."""
        self._cache = cache
        self._files: list[tuple[int, str, os.stat_result, Path]] = []
        with ExitStack() as stack:
            for path, files in places.items():
                stack.callback(os.close, folder := os.open(path, os.O_PATH))
                self._files += [(folder, name, os.stat(name, dir_fd=folder), place) for name, place in files.items()]
            self._folders = stack.pop_all()

    def run(self) -> None:
        size_bytes = sum(on_disk(status.st_size) for _, _, status, _ in self._files)
        try:
            with self._folders, self._cache.room_for(size_bytes, 0) as drafts:
                for folder, name, status, place in self._files:
                    with suppress(OSError):  # the job has removed it, or the disk is full
                        if drafts is not None and _copy_unchanged(folder, name, status, drafts / "file"):
                            (drafts / "file").rename(place)
        except OSError:
            logger.exception("Could not fill the cache of inputs")


def _copy_unchanged(folder: int, name: str, before: os.stat_result, target: Path) -> bool:
    if not _is_same(os.stat(name, dir_fd=folder, follow_symlinks=False), before):
        return False
    with ExitStack() as stack:
        stack.callback(os.close, source := os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder))
        stack.callback(os.close, copy := os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600))
        left_bytes = before.st_size
        while left_bytes and (copied := os.sendfile(copy, source, None, left_bytes)):
            left_bytes -= copied
        return not left_bytes and _is_same(os.fstat(source), before)


def _is_same(now: os.stat_result, before: os.stat_result) -> bool:
    return os.path.samestat(now, before) and now.st_ctime_ns == before.st_ctime_ns
