"""What a backup says about itself. It is the last but one member of the tar file, and its hash is the last."""

import json
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal, Self

from trainshed.spec.backup import Backup

FORMAT = 1
MANIFEST, MANIFEST_HASH = "manifest.json", "manifest.sha256"
#: The rows as a SQLite file, whichever database they came from.
ROWS = "database.sqlite"
#: The folder of the tar file that holds the home's files.
HOME = "home"

Scope = Literal["home", "database"]


@dataclass(frozen=True, slots=True)
class Entry:
    kind: Literal["file", "folder", "link"]
    mode: int
    mtime_ns: int
    #: Its place among the members. A file that changed meanwhile is there twice, and this is the one that counts.
    member: int
    size_bytes: int = 0
    sha256: str = ""
    target: str = ""
    #: User and group, unless they are the server's: a container's user may have written it.
    owner: list[int] | None = None


@dataclass
class Manifest:
    version: str
    created_at: float
    scope: Scope
    revision: str = ""
    jobs: int = 0
    unfinished_jobs: list[str] = field(default_factory=list)
    #: These two hold paths within the home.
    left_out: list[str] = field(default_factory=list)
    missed: dict[str, str] = field(default_factory=dict)
    entries: dict[str, Entry] = field(default_factory=dict)
    format: int = FORMAT

    def dump(self) -> bytes:
        return json.dumps(asdict(self)).encode()

    @classmethod
    def load(cls, data: bytes) -> Self:
        fields = json.loads(data)
        return cls(**fields | {"entries": {name: Entry(**entry) for name, entry in fields["entries"].items()}})

    def describe(self, file: Path) -> Backup:
        return Backup(
            file=str(file),
            size_bytes=file.stat().st_size,
            created_at=datetime.fromtimestamp(self.created_at, UTC),
            version=self.version,
            scope=self.scope,
            files=sum(entry.kind == "file" for entry in self.entries.values()),
            jobs=self.jobs,
            unfinished_jobs=self.unfinished_jobs,
            left_out=self.left_out,
            missed={path.encode(errors="replace").decode(): why for path, why in self.missed.items()},
        )
