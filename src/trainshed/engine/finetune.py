"""`python -m trainshed_engine.finetune CONFIG.json`: fine-tunes a model. docs/engine.md describes the files."""

import shutil
import sys
from pathlib import Path
from typing import Any

from . import entry
from .errors import JobError
from .output import count, say
from .records import read_rows, write_rows
from .split import Split, split_rows
from .training_arguments import FinetuneFolder


def finetune(config: dict[str, Any]) -> None:
    if (config["stage"], config["method"]) != ("sft", "lora"):
        raise JobError(
            f"Stage '{config['stage']}' with method '{config['method']}' is not supported. Use 'sft' with 'lora'."
        )
    rows = read_rows(Path(config["dataset_file"]))
    val_size = config["parameters"]["val_size"]
    split = split_rows(rows, val_size=val_size, hold_out_test=config["hold_out_test"], seed=config["seed"])
    held_out = f", {len(split.test):,} held out for the test" if split.test else ""
    say(
        f"The dataset has {count(len(rows), 'row')}: {len(split.train):,} for training, "
        f"{len(split.validation):,} for validation{held_out}."
    )
    if val_size and not split.validation:
        say("Warning: there are too few distinct prompts to spare any for validation.")

    folder = FinetuneFolder(Path(config["output_dir"]).absolute())
    _start_afresh(folder)
    _write_split(split, folder.data)

    # The quick check comes before the import that takes seconds.
    from .model_source import check_model

    overrides = config["overrides"]
    model = overrides.get("model_name_or_path", config["model"])
    check_model(model, overrides.get("model_revision"), overrides.get("hf_hub_token"))

    from .training import train

    train(config, split, folder)


def _start_afresh(folder: FinetuneFolder) -> None:
    """Remove what an earlier attempt wrote, and nothing else."""
    for part in (folder.adapter, folder.checkpoints, folder.data, folder.llamafactory):
        if part.exists():
            shutil.rmtree(part)
    folder.data.mkdir(parents=True)
    folder.llamafactory.mkdir()


def _write_split(split: Split, data: Path) -> None:
    write_rows(data / "train.jsonl", split.train)
    write_rows(data / "validation.jsonl", split.validation)
    if split.test:
        write_rows(data / "test.jsonl", split.test)


if __name__ == "__main__":
    sys.exit(entry.run(finetune))
