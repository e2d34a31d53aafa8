"""Sends what is new or changed in a job's folder to a place. No file of a job's is ever removed there."""

import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace

from trainshed.spec.locations import is_plain_path
from trainshed.storage.folder import FolderStore
from trainshed.storage.ledger import Ledger
from trainshed.storage.snapshots import Cancelled
from trainshed.storage.store import Changed, Item, Kind, Place, StorageError, Unreachable
from trainshed.storage.workers import run_each

_WORKERS = 4
_MAX_FAILURES = 8
#: A file that changed more recently is probably still being written, and may change again under the same time stamp.
_SETTLED_SECONDS = 2.0
#: A file that never settles, such as a log, is sent every so many rounds.
_MAX_ROUNDS_WAITED = 3
#: Those who read checkpoints take one of these as the sign that the rest is there.
_WRITTEN_LAST = ("trainer_state.json", ".index", ".metadata")

#: Raises Changed for a file that changes meanwhile, so that a torn file never replaces a whole one.
Reader = Callable[[Item], Iterator[bytes | memoryview]]


@dataclass
class Round:
    #: By path under the place.
    due: dict[str, Item] = field(default_factory=dict)
    #: Links, special files, and names that cannot be a key.
    left_out: list[str] = field(default_factory=list)
    sent_bytes: int = 0
    failures: list[StorageError] = field(default_factory=list)


class CopyOut:
    def __init__(self, read: Reader, place: Place, ledger: Ledger) -> None:
        self._read, self._place, self._ledger = read, place, ledger

    def plan(self, files: Iterable[tuple[str, Item]], waited: dict[str, int] | None) -> Round:
        """While the job runs, `waited` counts for how many rounds each file has been put off. At its end it is None."""
        round_ = Round()
        for name, item in sorted(files, key=lambda file: file[1].modified_at):
            if item.kind is Kind.FOLDER or self._ledger.versions.get(name) == item.version:
                continue
            if item.kind is Kind.OTHER or not is_plain_path(name):
                round_.left_out.append(name)
            elif waited is None or _is_settled(item) or waited.get(name, 0) >= _MAX_ROUNDS_WAITED:
                round_.due[name] = item
                (waited or {}).pop(name, None)
            else:
                waited[name] = waited.get(name, 0) + 1
        return round_

    def send(self, round_: Round, cancelled: threading.Event, on_tick: Callable[[], None], *, final: bool) -> None:
        """One file's failure does not keep the others back. Raises Cancelled."""

        short_folders: set[str] = set()

        def has_failed() -> bool:
            failures = round_.failures
            return len(failures) >= _MAX_FAILURES or any(isinstance(failure, Unreachable) for failure in failures)

        def send_one(file: tuple[str, Item]) -> None:
            name, item = file
            if name.endswith(_WRITTEN_LAST) and name.rpartition("/")[0] in short_folders:
                return
            is_sure = final or _is_settled(item)
            try:
                if not has_failed():
                    self._place.store.write(replace(item, path=self._place.below(name)), parts(item))
                    self._ledger.record({name: item.version if is_sure else "unsure"})
            except StorageError as error:
                short_folders.add(name.rpartition("/")[0])
                if final or not isinstance(error, Changed):
                    round_.failures.append(error)

        def parts(item: Item) -> Iterator[bytes | memoryview]:
            for part in self._read(item):
                if cancelled.is_set():
                    raise Cancelled
                yield part
                round_.sent_bytes += len(part)

        def give_up() -> bool:
            on_tick()
            return cancelled.is_set()

        # Whatever is under way is waited for even after a failure, or it could land on top of a later version.
        for is_last in (False, True):
            files = [file for file in round_.due.items() if file[0].endswith(_WRITTEN_LAST) is is_last]
            run_each(send_one, files, min(_WORKERS, len(files)), give_up)


def files_under(source: FolderStore, path: str) -> Iterator[tuple[str, Item]]:
    """Each with its path from there."""
    return ((item.path[len(path) :].removeprefix("/"), item) for item in source.walk(path) if item.path != path)


def versions_under(source: FolderStore, path: str) -> Mapping[str, str]:
    return {name: item.version for name, item in files_under(source, path) if item.kind is Kind.FILE}


def _is_settled(item: Item) -> bool:
    return time.time() - item.modified_at > _SETTLED_SECONDS
