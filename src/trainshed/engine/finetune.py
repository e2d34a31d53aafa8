"""`python -m trainshed_engine.finetune CONFIG.json`: fine-tunes a model. docs/fine-tuning.md describes the files."""

import os
import sys
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from . import entry, processes
from .choices import Choices
from .detection import peak_memory_bytes
from .label_task import LabelTask, find_label_task
from .model_source import Source, base_record
from .output import say
from .output_folder import FinetuneFolder, read_record, step_of
from .preflight import check, import_libraries
from .records import sample, write_rows
from .result import check_destination, publish
from .training_arguments import Weights, training_arguments, validation_row_limit


@dataclass(frozen=True)
class Plan:
    """What the first process works out, and all of them follow."""

    arguments: dict[str, Any]
    choices: Choices
    sources: tuple[Source, ...]
    #: By the name of each dataset.
    row_counts: dict[str, int]
    label_task: LabelTask | None


def finetune(config: dict[str, Any]) -> None:
    if processes.has_started_others(config["resources"]["local_processes"]):
        return
    folder = FinetuneFolder(Path(config["output_dir"]))
    checkpoint = Path(path) if (path := os.environ.get("TRAINSHED_RESUME_FROM")) else None
    plan = processes.from_first(lambda: _prepare(config, folder, checkpoint), config["overrides"])
    if not processes.is_first():
        for source in plan.sources:
            source.fetch(weights=True)
        import_libraries(config)

    from .checkpoints import drop_extra_checkpoints
    from .training import train

    best_step = train(plan.arguments, plan.choices, plan.row_counts, plan.label_task, config, folder, checkpoint)
    if processes.is_first():
        folder.add_to_record({"peak_memory_bytes": peak_memory_bytes(plan.choices.device)})
        publish(config, plan.arguments, plan.sources[0], best_step, folder)
        drop_extra_checkpoints(folder.checkpoints)


def _prepare(config: Mapping[str, Any], folder: FinetuneFolder, checkpoint: Path | None) -> Plan:
    folder.start_afresh(config["method"], keeps_checkpoints=checkpoint is not None)
    check_destination(config)
    checked = check(config, read_record(folder.record), in_job=True)
    config, split, findings = checked.config, checked.split, checked.findings
    for line in findings.lines():
        say(line)
    folder.add_to_record(
        {"model": checked.model.base, "revision": checked.model.revision, "choices": asdict(checked.choices)}
        | {"check": asdict(findings)}
    )
    if checkpoint is not None:
        _note_resuming(config["stage"], folder, step_of(checkpoint))
    write_rows(folder.data / "train.jsonl", split.train)
    write_rows(folder.data / "validation.jsonl", split.validation)
    if split.test:
        write_rows(folder.data / "test.jsonl", split.test)

    validation = sample(split.validation, validation_row_limit(findings.steps * findings.rows_per_step), config["seed"])
    if len(validation) < len(split.validation):
        say(f"Validation uses the same {len(validation):,} of its {len(split.validation):,} rows each time.")
    if limit := config["overrides"].get("max_samples"):
        say(f"max_samples limits training and validation to {limit:,} rows each.")
    datasets = {"train": split.train, "validation": validation} if validation else {"train": split.train}

    from .training import merge_adapter, write_arguments
    from .training_data import write_datasets

    write_datasets(folder.llamafactory, datasets, checked.chat, config["stage"])
    sources = (checked.model, *filter(None, [checked.reward_model]))
    start, *reward = (Weights(source.fetch(weights=True)[0], source.adapter) for source in sources)
    folder.add_to_record(base_record(start.base))
    if start.adapter and config["method"] == "full":
        start = merge_adapter(start, folder.merged_base, trust_remote_code=config["trust_remote_code"])
    arguments = training_arguments(
        config, start, next(iter(reward), None), checked.choices, findings.steps, validates=bool(validation)
    )
    write_arguments(folder.llamafactory / "config.yaml", arguments)
    row_counts = {name: len(rows[:limit]) for name, rows in datasets.items()}
    return Plan(arguments, checked.choices, sources, row_counts, find_label_task(config, split.train, split.validation))


def _note_resuming(stage: str, folder: FinetuneFolder, step: int) -> None:
    folder.add_to_record({"resumed_from_steps": [*read_record(folder.record).get("resumed_from_steps", ()), step]})
    if stage == "ppo":
        say(f"PPO cannot resume exactly: it restarts from the adapter of step {step}, with a new optimizer.")
    else:
        say(f"Resuming from step {step}.")


if __name__ == "__main__":
    sys.exit(entry.run(finetune))
