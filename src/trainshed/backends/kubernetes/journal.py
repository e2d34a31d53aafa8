"""What the server has learned of an attempt's pods. It outlasts them, their events, and the server."""

import contextlib
import os
from pathlib import Path

from pydantic import BaseModel, Field

from trainshed.backends.protocol import Ending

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
    node: str | None = None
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

    def tell(self, line: str) -> None:
        if len(self.lines) < _MAX_LINES:
            self.lines.append(line)


def read_journal(path: Path) -> Journal:
    with contextlib.suppress(FileNotFoundError, NotADirectoryError, ValueError):
        return Journal.model_validate_json(path.read_bytes())
    return Journal()


def write_journal(path: Path, journal: Journal) -> None:
    """A full disk must not hide a pod's end. The journal is in memory too."""
    with contextlib.suppress(OSError):
        (draft := path.with_suffix(".draft")).write_text(journal.model_dump_json())
        os.replace(draft, path)
