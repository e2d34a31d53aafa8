"""Canonical records, `{"messages": [...], "tools": [...]}`: their files, their identity, and seeded samples."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from .errors import JobError, UnsuitableDataset

_PAIRS = (("pairs",), "a chosen and a rejected answer to each prompt")
_STAGE_FORMS = {
    "sft": (("answers",), "prompts with their answers"),
    "dpo": _PAIRS,
    "rm": _PAIRS,
    "kto": (("labels",), "answers that are labelled true or false"),
    "ppo": (("prompts", "answers", "pairs", "labels"), "prompts"),
}


@dataclass(frozen=True)
class Row:
    """A record and its line in the dataset's file, from 1."""

    line: int
    record: dict[str, Any]

    @property
    def prompt(self) -> list[dict[str, Any]]:
        """Everything before the answer."""
        messages: list[dict[str, Any]] = self.record["messages"]
        return messages[:-1] if self.form in ("answers", "labels") else messages

    @property
    def prompt_key(self) -> str:
        """Equal for rows that put the same question."""
        return json.dumps([self.prompt, self.record.get("tools") or None], sort_keys=True)

    @property
    def prompt_digests(self) -> list[bytes]:
        """One for the prompt of each answer in the conversation. The last is that of the row's own."""
        so_far = hashlib.sha256(json.dumps(self.record.get("tools") or None, sort_keys=True).encode())
        digests = []
        for turn in self.prompt:
            if turn["role"] == "assistant":
                digests.append(so_far.digest())
            so_far.update(json.dumps(turn, sort_keys=True).encode())
        return [*digests, so_far.digest()]

    @property
    def form(self) -> str:
        if "chosen" in self.record:
            return "pairs"
        if self.record["messages"][-1]["role"] != "assistant":
            return "prompts"
        return "labels" if "label" in self.record else "answers"

    def dialogues(self, stage: str) -> list["Row"]:
        """The whole conversations that a stage makes of the row. In PPO the model writes the answer, so it is empty."""
        if stage == "ppo":
            return [self._answered({"role": "assistant", "content": ""})]
        if self.form == "pairs":
            return [self._answered(self.record[side]) for side in ("chosen", "rejected")]
        return [self]

    def with_right_answer(self) -> "Row | None":
        """The row as an evaluation uses it, if it has an answer that is wanted."""
        return None if self.form == "prompts" or self.record.get("label") is False else self.dialogues("sft")[0]

    def _answered(self, answer: dict[str, Any]) -> "Row":
        tools = {"tools": self.record["tools"]} if self.record.get("tools") else {}
        return Row(self.line, {"messages": [*self.prompt, answer], **tools})


class TrainedPrompts:
    """`row in` it if one of `rows` has that row's prompt: as its own, or earlier in its conversation."""

    def __init__(self, rows: Iterable[Row]) -> None:
        self._digests = {digest for row in rows for digest in row.prompt_digests}

    def __contains__(self, row: Row) -> bool:
        return row.prompt_digests[-1] in self._digests


def read_rows(path: Path, limit: int | None = None) -> list[Row]:
    try:
        with path.open("rb") as file:
            lines = enumerate(islice(file, limit), start=1)
            rows = [_parse(text, line, path) for line, text in lines if text.strip()]
    except OSError as error:
        raise JobError(f"Cannot read the dataset {path}: {error.strerror}. Add the dataset again.") from error
    if not rows:
        raise UnsuitableDataset(f"The dataset {path} has no rows. Choose one that has.")
    return rows


def require_form(rows: Iterable[Row], stage: str) -> None:
    forms, needed = _STAGE_FORMS[stage]
    if row := next((row for row in rows if row.form not in forms), None):
        raise UnsuitableDataset(f"Row {row.line} of the dataset does not suit the stage {stage}, which needs {needed}.")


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
        raise UnsuitableDataset(
            f"Line {line} of {path} is not a record with messages. Add the dataset again."
        ) from error
    if roles in ([], ["assistant"]):
        raise UnsuitableDataset(f"Row {line} of the dataset has no prompt. Add the dataset again.")
    return Row(line, record)
