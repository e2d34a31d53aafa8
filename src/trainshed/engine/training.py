"""Runs LLaMA-Factory on a split dataset, and publishes the adapter."""

import shutil
import traceback
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import yaml
from transformers import TrainerCallback

from .callbacks import ReportProgress, RequireAllRows, RequireSoundEnd
from .chat_format import ChatFormat
from .errors import JobError
from .hardware import detect_hardware
from .model_source import explained_download
from .output import say
from .overrides import check_overrides
from .records import Row, sample
from .repairs import Float32Weights, ValidateLastStepOnce, apply_repairs
from .split import Split
from .training_arguments import FinetuneFolder, training_arguments, validation_row_limit
from .training_data import report_ignored_fields, report_lengths, report_template_departure, write_datasets

# With any of these, the trainer's examples are no longer our rows one for one.
_RESHAPING_OVERRIDES = (
    "packing",
    "neat_packing",
    "streaming",
    "tokenized_path",
    "dataset",
    "eval_dataset",
    "dataset_dir",
)
_TRAINER_RECORDS = ("README.md", "training_args.bin", "trainer_*", "*_results.json")


def train(config: Mapping[str, Any], split: Split, folder: FinetuneFolder) -> None:
    apply_repairs()
    check_overrides(config)
    hardware = detect_hardware()
    arguments = training_arguments(config, split, hardware)
    say(f"Fine-tuning {arguments['model_name_or_path']} on {hardware.description}.")
    chat = _load_chat_format(arguments)
    datasets = _prepare_datasets(split, arguments, chat, folder)
    _write_arguments(folder.llamafactory / "config.yaml", arguments)

    say("Loading the model; one that is not in the cache is downloaded first.")
    _run_llamafactory(arguments, _guards(arguments, config["overrides"], datasets), folder.llamafactory / "output.log")
    _publish_adapter(Path(arguments["output_dir"]), chat, folder)
    say(f"The adapter is in {folder.adapter}")


def _load_chat_format(arguments: Mapping[str, Any]) -> ChatFormat:
    """Check the arguments and the tokenizer, without loading weights."""
    from llamafactory.hparams import get_train_args
    from llamafactory.model import load_tokenizer

    try:
        model_arguments = get_train_args(dict(arguments))[0]
    except (ValueError, TypeError, ImportError, AssertionError) as error:
        raise JobError(
            f"LLaMA-Factory refuses these settings: {str(error).rstrip('.')}. Change the job's overrides."
        ) from error
    model = arguments["model_name_or_path"]
    try:
        with explained_download(model):
            tokenizer = load_tokenizer(model_arguments)["tokenizer"]
    except (OSError, ValueError) as error:
        raise JobError(
            f"The tokenizer of '{model}' cannot be loaded: {str(error.__cause__ or error).rstrip('.')}. "
            "Choose a model that transformers supports."
        ) from error
    return ChatFormat(model, tokenizer, arguments)


def _prepare_datasets(
    split: Split, arguments: Mapping[str, Any], chat: ChatFormat, folder: FinetuneFolder
) -> dict[str, list[Row]]:
    validation = sample(split.validation, validation_row_limit(arguments, len(split.train)), arguments["seed"])
    if len(validation) < len(split.validation):
        say(f"Validation uses the same {len(validation):,} of its {len(split.validation):,} rows each time.")
    if arguments.get("max_samples"):
        say(f"max_samples limits training and validation to {arguments['max_samples']:,} rows each.")
    report_lengths(split.train + validation, chat, arguments["cutoff_len"])
    report_ignored_fields(split.train)
    report_template_departure(split.train, chat)
    datasets = {"train": split.train, "validation": validation} if validation else {"train": split.train}
    write_datasets(folder.llamafactory, datasets, chat)
    return datasets


def _write_arguments(path: Path, arguments: Mapping[str, Any]) -> None:
    without_secrets = {name: value for name, value in arguments.items() if not name.endswith(("hub_token", "api_key"))}
    path.write_text(yaml.safe_dump(without_secrets, sort_keys=False, allow_unicode=True), encoding="utf-8")


def _guards(
    arguments: Mapping[str, Any], overrides: Mapping[str, Any], datasets: Mapping[str, Sequence[Row]]
) -> list[TrainerCallback]:
    guards: list[TrainerCallback] = [RequireSoundEnd(may_stop_early="early_stopping_steps" in overrides)]
    if not any(overrides.get(name) for name in _RESHAPING_OVERRIDES):
        limit = arguments.get("max_samples")
        guards.append(RequireAllRows(len(datasets["train"][:limit]), len(datasets.get("validation", [])[:limit])))
    return guards


def _run_llamafactory(arguments: Mapping[str, Any], guards: Sequence[TrainerCallback], log_path: Path) -> None:
    from llamafactory.train.tuner import run_exp

    progress = ReportProgress()
    # It prints token ids and tables whatever its log level.
    with log_path.open("w", encoding="utf-8") as log, redirect_stdout(log):
        try:
            with explained_download(arguments["model_name_or_path"]):
                run_exp(dict(arguments), callbacks=[Float32Weights(), ValidateLastStepOnce(), *guards, progress])
        except (ValueError, ImportError) as error:
            # Before the first step, these are how it and its libraries refuse a setting or a model.
            if progress.has_begun:
                raise
            traceback.print_exc(file=log)
            raise JobError(
                f"LLaMA-Factory could not start: {str(error).rstrip('.')}. "
                f"Check the model and the job's overrides; {log_path} has the details."
            ) from error


def _publish_adapter(saved: Path, chat: ChatFormat, folder: FinetuneFolder) -> None:
    """Gather the adapter and its tokenizer, in a folder that appears whole or not at all."""
    if not (saved / "adapter_config.json").exists():
        raise JobError("LLaMA-Factory ended without saving an adapter. Check the job's overrides, such as do_train.")
    draft = folder.llamafactory / "adapter"
    draft.mkdir()
    for path in saved.iterdir():
        if path.is_file() and not any(path.match(pattern) for pattern in _TRAINER_RECORDS):
            # A copy gets the usual permissions; safetensors writes for the owner alone.
            shutil.copyfile(path, draft / path.name)
    chat.save_settings(draft)
    draft.rename(folder.adapter)
