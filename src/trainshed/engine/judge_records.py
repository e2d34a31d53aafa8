"""The files in which a judge's work is kept, and through which a job and the server pass it. Standard library only.

For a registered judge the job writes its cases, one to a line, and the server appends lines to the judgments:
first `model`, once the judge has answered a trial; then a judgment with the number of its `case`; or an `error`
with its `cause`.
"""

import hashlib
import json
import os
import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

#: Among an attempt's generated files, which the job can only read.
JUDGMENTS_FILE = "judgments.jsonl"
#: Of one line. That is beyond the context of any judge.
MAX_CASE_BYTES = 2**23
TOO_LONG = "too long for the judge"


def cases_file(attempt: int) -> str:
    """Under the job's output folder."""
    return f"judge/cases-{attempt}.jsonl"


@dataclass(frozen=True)
class Judgment:
    replies: list[str] = field(default_factory=list)
    #: Why each call that brought no reply failed.
    failures: list[str] = field(default_factory=list)


class Journal:
    """Lines of JSON that survive a crash at any instant. It has one writing process."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, threading.Lock()
        self._whole_bytes = 0

    def read_new(self) -> list[dict[str, Any]]:
        """A writer calls this before its first `add`."""
        if not self._path.exists():
            return []
        with self._path.open("rb") as file:
            file.seek(self._whole_bytes)
            whole, line_break, _ = file.read().rpartition(b"\n")
        self._whole_bytes += len(whole + line_break)
        return [json.loads(line) for line in whole.splitlines()]

    def add(self, record: Mapping[str, object]) -> None:
        line = json.dumps(record).encode() + b"\n"
        with self._lock, self._path.open("ab") as file:
            file.truncate(self._whole_bytes)  # a crash, or a full disk, may have left half a line
            file.write(line)
            file.flush()
            os.fsync(file.fileno())
            self._whole_bytes += len(line)


class KeptReplies:
    """Replies by the question and the judge that gave them, so that none is paid for twice."""

    def __init__(self, path: Path) -> None:
        self._journal = Journal(path)
        self._replies: dict[str, str] = {record["key"]: record["reply"] for record in self._journal.read_new()}

    def __len__(self) -> int:
        return len(self._replies)

    def get(self, question: object) -> str | None:
        return self._replies.get(_key(question))

    def add(self, question: object, reply: str) -> None:
        self._journal.add({"key": (key := _key(question)), "reply": reply})
        self._replies[key] = reply


def _key(question: object) -> str:
    return hashlib.sha256(json.dumps(question, sort_keys=True).encode()).hexdigest()
