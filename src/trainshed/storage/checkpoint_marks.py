"""Keeps a checkpoint that has only partly arrived in a storage from looking whole there.

Files arrive in any order, and may land among those of an earlier run. So the mark by which Hugging Face's Trainer
knows an unfinished checkpoint goes first, and is removed last.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trainshed.agent.shipped.whole_checkpoints import INCOMPLETE_MARK, LIFTED_MARK, read_name
from trainshed.spec.locations import is_plain_path
from trainshed.storage.ledger import Ledger
from trainshed.storage.store import Item, Place, StorageError

_TEXT = b"This checkpoint is still being uploaded, or was cut short.\n"
_MARKED = "marked"


@dataclass(frozen=True)
class CheckpointFolder:
    #: Under the place.
    path: str
    size_bytes: int
    is_cut_short: bool


class Marks:
    def __init__(self, place: Place, ledger: Ledger) -> None:
        self._place, self._ledger = place, ledger

    def may_matter(self, due: Mapping[str, Item]) -> bool:
        """Spares most rounds the search for checkpoints."""
        folders = {part for name in due for part in name.split("/")[:-1]}
        return _MARKED in self._ledger.versions.values() or any(read_name(part, is_folder=True) for part in folders)

    def put(self, checkpoints: Sequence[CheckpointFolder], due: dict[str, Item]) -> None:
        """Before `due` is sent. A job's own mark is taken out of it, or nothing would ever remove that."""
        for checkpoint in checkpoints:
            mark = f"{checkpoint.path}/{INCOMPLETE_MARK}"
            due.pop(mark, None)
            if any(name.startswith(f"{checkpoint.path}/") for name in due):
                # Noted first, so that the next server lifts it. So it is also written in each round, to be sure.
                self._ledger.record({mark: _MARKED})
                self._write(mark, _TEXT)

    def lift(self, checkpoints: Sequence[CheckpointFolder], files: Mapping[str, Item]) -> None:
        for checkpoint in checkpoints:
            mark = f"{checkpoint.path}/{INCOMPLETE_MARK}"
            if checkpoint.is_cut_short or self._ledger.versions.get(mark) != _MARKED:
                continue
            own = {name: item for name, item in files.items() if name.startswith(f"{checkpoint.path}/")}
            # It may have grown since the files were listed.
            is_listed = sum(item.size_bytes for item in own.values()) >= checkpoint.size_bytes
            sendable = (name for name in own if name != mark and is_plain_path(name))
            if is_listed and all(self._ledger.versions.get(name) == own[name].version for name in sendable):
                self._remove(mark)
                self._ledger.record({mark: ""})

    def _remove(self, mark: str) -> None:
        try:
            self._place.store.remove(self._place.below(mark))
        except StorageError as error:
            if error.code != "access_denied":  # jobs need no right to delete
                raise
            self._write(mark, LIFTED_MARK)

    def _write(self, mark: str, content: bytes) -> None:
        self._place.store.write(Item(self._place.below(mark), size_bytes=len(content)), iter([content]))
