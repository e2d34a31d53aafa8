"""Hands rows to LLaMA-Factory."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from datasets import Dataset, Features, Value

from .chat_format import ChatFormat
from .records import Row

# Parquet with declared types: from JSON, `datasets` would guess them, and turn text that looks like a date into one.
_TURN = {"role": Value("string"), "content": Value("string")}
_TYPES = {
    "system": Value("string"),
    "messages": [_TURN],
    "tools": Value("string"),
    "chosen": _TURN,
    "rejected": _TURN,
    "kto_tag": Value("bool"),
}
_TAGS = {
    "role_tag": "role",
    "content_tag": "content",
    "user_tag": "user",
    "assistant_tag": "assistant",
    "observation_tag": "observation",
    "function_tag": "function",
    "system_tag": "system",
}


def write_datasets(folder: Path, datasets: Mapping[str, Sequence[Row]], chat: ChatFormat, stage: str) -> None:
    """Make `folder` a `dataset_dir` that holds each of `datasets` under its name."""
    descriptions = {}
    for name, rows in datasets.items():
        examples = [_example(row, chat, stage) for row in rows]
        features = Features({column: _TYPES[column] for column in examples[0]})
        Dataset.from_list(examples, features=features).to_parquet(folder / f"{name}.parquet")
        descriptions[name] = {
            "file_name": f"{name}.parquet",
            # The `openai` formatting would add words to system prompts.
            "formatting": "sharegpt",
            "ranking": "chosen" in features,
            "columns": {column: column for column in features},
            "tags": _TAGS,
        }
    (folder / "dataset_info.json").write_text(json.dumps(descriptions, indent=2) + "\n", encoding="utf-8")


def as_trained(row: Row, chat: ChatFormat, arguments: Mapping[str, Any]) -> list[tuple[int, bool]]:
    """A row's tokens, cut and masked by LLaMA-Factory's own code, each with whether it is trained on."""
    from llamafactory.data.loader import _get_dataset_processor
    from llamafactory.hparams import DataArguments

    stage = arguments["stage"]
    first, *others = (chat.conversation(dialogue) for dialogue in row.dialogues(stage))
    answers = [each.turns[-1] for each in (first, *others)] + [{"role": "assistant", "content": ""}] * (stage == "kto")
    columns = {"prompt": first.turns[:-1], "response": answers, "system": first.system, "tools": first.tools}
    batch = {f"_{name}": [value] for name, value in (columns | dict.fromkeys(("images", "videos", "audios"))).items()}
    settings = {
        name: arguments[name] for name in ("cutoff_len", "train_on_prompt", "mask_history") if name in arguments
    }
    kind = "rm" if others else stage
    processor = _get_dataset_processor(DataArguments(**settings), kind, chat.template, chat.tokenizer, None)
    encoded, prefix = processor.preprocess_dataset(batch), "chosen_" if others else ""
    tokens = encoded[f"{prefix}input_ids"][0]
    labels = [-1] * len(tokens) if stage == "ppo" else encoded[f"{prefix}labels"][0]
    return [(token, label >= 0) for token, label in zip(tokens, labels, strict=True)]


def _example(row: Row, chat: ChatFormat, stage: str) -> dict[str, Any]:
    first, *others = (chat.conversation(dialogue) for dialogue in row.dialogues(stage))
    example: dict[str, Any] = {"messages": first.turns, "system": first.system, "tools": first.tools}
    if others:
        example |= {"messages": first.turns[:-1], "chosen": first.turns[-1], "rejected": others[0].turns[-1]}
    if stage == "kto":
        example["kto_tag"] = bool(row.record["label"])
    return example
