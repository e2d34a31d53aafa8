"""Canonical records, `{"messages": [...], "tools": [...]}`: their files, their identity, and seeded samples."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .errors import JobError


@dataclass(frozen=True)
class Row:
    """A record and its line in the dataset's file, from 1."""

    line: int
    record: dict[str, Any]

    @property
    def prompt_key(self) -> str:
        """Equal for rows that put the same question: everything before the last turn."""
        return json.dumps([self.record["messages"][:-1], self.record.get("tools") or None], sort_keys=True)


def read_rows(path: Path) -> list[Row]:
    try:
        with path.open("rb") as file:
            rows = [_parse(text, line, path) for line, text in enumerate(file, start=1) if text.strip()]
    except OSError as error:
        raise JobError(f"Cannot read the dataset {path}: {error.strerror}. Add the dataset again.") from error
    if not rows:
        raise JobError(f"The dataset {path} has no rows. Choose one that has.")
    return rows


def write_rows(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(row.record, ensure_ascii=False) + "\n" for row in rows)


def seeded_rank(text: str, seed: int) -> bytes:
    """A sort key that shuffles. It depends on nothing but its arguments: not on order, nor on Python's version."""
    return hashlib.sha256(f"{seed}:{text}".encode()).digest()


def shuffled(rows: Iterable[Row], seed: int) -> list[Row]:
    return sorted(rows, key=lambda row: seeded_rank(json.dumps(row.record, sort_keys=True), seed))


def sample(rows: Sequence[Row], limit: int | None, seed: int) -> list[Row]:
    """At most `limit` rows, drawn at random and listed by line."""
    return sorted(shuffled(rows, seed)[:limit], key=lambda row: row.line)


def _parse(text: bytes, line: int, path: Path) -> Row:
    try:
        record = json.loads(text)
        roles = [message["role"] for message in record["messages"]]
    except (ValueError, KeyError, TypeError) as error:
        raise JobError(f"Line {line} of {path} is not a record with messages. Add the dataset again.") from error
    if len(roles) < 2 or roles[-1] != "assistant":
        raise JobError(
            f"Row {line} of the dataset does not end with an assistant's answer to a prompt. "
            "Use a dataset of prompts and answers."
        )
    return Row(line, record)
