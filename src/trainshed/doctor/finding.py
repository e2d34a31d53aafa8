"""What one check found."""

from dataclasses import dataclass
from enum import StrEnum


class Level(StrEnum):
    OK = "ok"
    #: The server works, but something deserves attention.
    WARNING = "warning"
    #: Something that the server or its jobs need is broken.
    FAILED = "failed"


@dataclass(frozen=True)
class Finding:
    name: str
    status: Level
    detail: str
    fix: str | None = None
