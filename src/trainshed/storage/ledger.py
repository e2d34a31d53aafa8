"""Which version of each file a storage already has, so that a restart or a retry sends only the rest."""

import hashlib
import json
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from trainshed.storage.store import Place


class Ledger:
    """A line is added after its file has arrived. One that is lost costs only a second upload."""

    def __init__(self, folder: Path, label: str, place: Place) -> None:
        # A storage that was pointed elsewhere has nothing yet.
        key = "\n".join((label, place.store.identity, place.path))
        self._file = folder / f"sent-{hashlib.sha256(key.encode()).hexdigest()[:16]}.v1.jsonl"
        self._lock = threading.Lock()
        self.versions: dict[str, str] = {}
        with suppress(FileNotFoundError), open(self._file, "rb") as lines:
            for line in lines:
                with suppress(ValueError):
                    self.versions.update(json.loads(line))

    def record(self, versions: Mapping[str, str]) -> None:
        with self._lock:
            self.versions.update(versions)
            with suppress(OSError):  # on a full disk, uploads matter all the more
                self._file.parent.mkdir(exist_ok=True)
                with open(self._file, "a") as file:
                    file.write(f"\n{json.dumps(versions)}")  # the break first, as a crash may have cut the last line
