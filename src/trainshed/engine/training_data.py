"""Hands rows to LLaMA-Factory, and tells the user what will become of them."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path

from datasets import Dataset, Features, Value

from .chat_format import ChatFormat
from .output import count, say
from .records import Row

_ROWS_COMPARED_WITH_TOKENIZER = 50

# Parquet with declared types: from JSON, `datasets` would guess them, and turn text that looks like a date into one.
_FEATURES = Features(
    system=Value("string"), turns=[{"role": Value("string"), "content": Value("string")}], tools=Value("string")
)
# The `openai` formatting would add words to system prompts.
_DESCRIPTION = {
    "formatting": "sharegpt",
    "columns": {"messages": "turns", "system": "system", "tools": "tools"},
    "tags": {
        "role_tag": "role",
        "content_tag": "content",
        "user_tag": "user",
        "assistant_tag": "assistant",
        "observation_tag": "observation",
        "function_tag": "function",
        "system_tag": "system",
    },
}


def write_datasets(folder: Path, datasets: Mapping[str, Sequence[Row]], chat: ChatFormat) -> None:
    """Make `folder` a `dataset_dir` that holds each of `datasets` under its name."""
    descriptions = {}
    for name, rows in datasets.items():
        table = Dataset.from_list([vars(chat.conversation(row)) for row in rows], features=_FEATURES)
        table.to_parquet(folder / f"{name}.parquet")
        descriptions[name] = {"file_name": f"{name}.parquet", **_DESCRIPTION}
    (folder / "dataset_info.json").write_text(json.dumps(descriptions, indent=2) + "\n", encoding="utf-8")


def report_lengths(rows: Sequence[Row], chat: ChatFormat, cutoff_len: int) -> None:
    """Say how many rows are cut, which LLaMA-Factory does without a word."""
    lengths = {row.line: chat.token_count(row) for row in rows}
    longest = max(lengths.values())
    if cut_lines := [line for line, length in lengths.items() if length > cutoff_len]:
        say(
            f"Warning: cutoff_len {cutoff_len} cuts {len(cut_lines):,} of {count(len(rows), 'row')}, the first being "
            f"row {min(cut_lines)}. Raise it to {longest} to keep them whole."
        )
    else:
        say(f"cutoff_len {cutoff_len} cuts no row: the longest has {count(longest, 'token')}.")


def report_ignored_fields(rows: Sequence[Row]) -> None:
    """Canonical turns can say two things for which LLaMA-Factory's have no place."""
    if marked := sum(any(turn.get("weight") == 0 for turn in row.record["messages"]) for row in rows):
        say(
            f"Warning: turns with weight 0, in {count(marked, 'row')}, are trained on like any other. "
            "overrides: {mask_history: true} trains on each row's last turn alone."
        )
    if reasoned := sum(any(turn.get("reasoning_content") for turn in row.record["messages"]) for row in rows):
        say(
            f"Warning: reasoning_content, in {count(reasoned, 'row')}, is not trained on. "
            "To train on it, put it in the turn's content."
        )


def report_template_departure(rows: Sequence[Row], chat: ChatFormat) -> None:
    if row := next(filter(chat.departs_from_tokenizer, rows[:_ROWS_COMPARED_WITH_TOKENIZER]), None):
        say(
            f"Warning: LLaMA-Factory formats row {row.line} differently from the tokenizer's own chat template. "
            "The evaluation follows LLaMA-Factory, but other programs will not; overrides: {template: NAME} picks "
            "another of its templates."
        )
