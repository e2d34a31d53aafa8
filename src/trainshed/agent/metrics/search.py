"""Finds the event files and Trainer states that have changed since a job began, in a tree that may be huge."""

import contextlib
import heapq
import os
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass

from trainshed.agent.beneath import open_beneath

TRAINER_STATE = "trainer_state.json"

_MAX_DEPTH = 8
_MAX_FOLDERS = 2000
_MAX_ENTRIES = 50_000
_SKIPPED = {"__pycache__", "node_modules", "site-packages"}
_PROMISING = re.compile(
    r"run|log|tb|board|event|summar|out|exp|result|work|train|val|version|check|ckpt", re.IGNORECASE
)
#: Time stamps of files are coarse, so a folder can change twice and show one.
_SETTLED_NANOSECONDS = 2 * 10**9


@dataclass(frozen=True)
class _Listing:
    changed_ns: int
    #: Each with whether it has changed since the job began.
    folders: list[tuple[str, bool]]
    files: list[str]


class Search:
    """A folder is listed again only when it has changed, and the likeliest folders come first."""

    def __init__(self, root: str, since_ns: int) -> None:
        self.root, self._since_ns = root, since_ns
        self._listings: dict[str, _Listing] = {}

    def walk(self) -> Iterator[str | None]:
        """The files' paths under the root. It yields None now and then, so that the caller can pause."""
        waiting, listings = [(0, 0, "")], {}
        for _ in range(_MAX_FOLDERS):
            if not waiting:
                break
            cost, depth, path = heapq.heappop(waiting)
            with contextlib.suppress(OSError):
                listings[path] = listing = self._list(path)
                yield from (os.path.join(path, name) for name in listing.files)
                for name, is_new in listing.folders if depth < _MAX_DEPTH else ():
                    # One among a thousand siblings is a class of a data set, not a run.
                    more = 1 if is_new else 2 + 2 * (not _PROMISING.search(name)) + len(listing.folders) // 100
                    heapq.heappush(waiting, (cost + more, depth + 1, os.path.join(path, name)))
            yield None
        self._listings = {path: listing for path, listing in listings.items() if listing.changed_ns < 2**63}

    def _list(self, path: str) -> _Listing:
        descriptor = open_beneath(self.root, path, is_folder=True)
        try:
            status = os.fstat(descriptor)
            if (known := self._listings.get(path)) is not None and known.changed_ns == status.st_ctime_ns:
                return known
            is_settled = status.st_ctime_ns < time.time_ns() - _SETTLED_NANOSECONDS
            listing = _Listing(status.st_ctime_ns if is_settled else 2**63, [], [])
            # Most file systems count a folder's subfolders as links, so an old one with two has nothing for us.
            if status.st_ctime_ns > self._since_ns or status.st_nlink != 2:
                self._read(descriptor, listing, is_new=status.st_ctime_ns > self._since_ns)
            return listing
        finally:
            os.close(descriptor)

    def _read(self, descriptor: int, listing: _Listing, *, is_new: bool) -> None:
        folders = []
        with os.scandir(descriptor) as entries:
            for _, entry in zip(range(_MAX_ENTRIES), entries, strict=False):
                if entry.is_dir(follow_symlinks=False):
                    if entry.name not in _SKIPPED and not entry.name.startswith("."):
                        changed_ns = entry.stat(follow_symlinks=False).st_ctime_ns if is_new else 0
                        folders.append((entry.name, changed_ns > self._since_ns))
                elif is_new and ("tfevents" in entry.name or entry.name == TRAINER_STATE):
                    listing.files.append(entry.name)
        listing.folders.extend(sorted(folders, key=lambda folder: not folder[1])[:_MAX_FOLDERS])
        listing.files.sort()
