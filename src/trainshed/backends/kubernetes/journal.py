"""What the server has learned of an attempt's pods. It outlasts them, their events, and the server."""

import contextlib
import os
import threading
from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, Field

from trainshed.backends.protocol import AttemptKey, Ending
from trainshed.jobfolder.layout import JobFolder

_MAX_LINES = 400


class Fate(BaseModel):
    """An end that the cluster gave a replica. It stands, whatever the replica does afterwards."""

    ending: str
    detail: str
    at: float

    @staticmethod
    def of(ending: Ending, detail: str, at: float) -> "Fate":
        return Fate(ending=ending.name, detail=detail, at=at)


class PodNote(BaseModel):
    """There is one for each pod that was ever made, which tells a deleted pod from one that is still to be made."""

    created_at: float
    memory_limit_bytes: int | None = None
    pull_timeout_seconds: float | None = None
    node: str | None = None
    #: That node's, when the pod was first seen there.
    boot_id: str | None = None
    #: Since when the cluster has listed no such node.
    node_unknown_since: float | None = None
    #: Since when its pull or its mounts have kept failing.
    troubled_since: float | None = None
    #: When its object was found to be gone.
    vanished_at: float | None = None
    fate: Fate | None = None


class Journal(BaseModel):
    version: int = 1
    pods: dict[str, PodNote] = Field(default_factory=dict)
    #: The cluster's events and the first replica's progress, in the order in which they were seen.
    lines: list[str] = Field(default_factory=list)
    progress_lines: int = 0
    #: Since when the cluster has put off making its objects, and its last words on that.
    put_off_since: float | None = None
    put_off_because: str | None = None

    def tell(self, line: str) -> None:
        if len(self.lines) < _MAX_LINES:
            self.lines.append(line)


class Journals:
    """Those of the active attempts, for any thread."""

    def __init__(self, jobs_root: Path) -> None:
        self._jobs_root, self._lock = jobs_root, threading.Lock()
        self._known: dict[AttemptKey, Journal] = {}

    @contextlib.contextmanager
    def open(self, key: AttemptKey) -> Iterator[Journal]:
        """Changes are written at the end of the block."""
        path = JobFolder(self._jobs_root, key.job_id).cluster_journal(key.number)
        with self._lock:
            if key not in self._known:
                self._known[key] = _read(path)
            journal = self._known[key]
            before = journal.model_dump_json()
            try:
                yield journal
            finally:
                if journal.model_dump_json() != before:
                    _write(path, journal)

    def put_off_because(self, key: AttemptKey) -> str | None:
        """Without the lock, which a look at the cluster may hold for a while."""
        return journal.put_off_because if (journal := self._known.get(key)) else None

    def forget(self, key: AttemptKey) -> None:
        with self._lock:
            self._known.pop(key, None)


def _read(path: Path) -> Journal:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return Journal.model_validate_json(path.read_bytes())
    return Journal()


def _write(path: Path, journal: Journal) -> None:
    """A full disk must not hide a pod's end. The journal is in memory too."""
    with contextlib.suppress(OSError):
        (draft := path.with_suffix(".draft")).write_text(journal.model_dump_json())
        os.replace(draft, path)
