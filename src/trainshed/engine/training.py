"""Runs LLaMA-Factory."""

import traceback
from collections.abc import Mapping
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import yaml
from transformers import TrainerCallback

from . import processes
from .callbacks import ReportProgress, RequireAllRows, RequireSoundEnd, SaveChatFormat
from .checkpoint_labels import ScoreLabels
from .checkpoints import KeepBestAndLast
from .choices import Choices
from .errors import JobError
from .label_task import LabelTask
from .output import say, sentence
from .output_folder import FinetuneFolder
from .quick_start import skip_dataset_fingerprints
from .repairs import repair_training
from .resuming import make_resumable
from .speed import apply_choices
from .training_arguments import Weights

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


def train(
    arguments: Mapping[str, Any],
    choices: Choices,
    row_counts: Mapping[str, int],
    label_task: LabelTask | None,
    config: Mapping[str, Any],
    folder: FinetuneFolder,
    checkpoint: Path | None,
) -> int | None:
    """Returns the step of the best checkpoint, if any was validated."""
    from llamafactory.train.tuner import run_exp

    repair_training(arguments["stage"], choices.device, choices.number_type)
    apply_choices(choices, arguments["stage"])
    overrides = config["overrides"]
    if not overrides.get("cache_dir"):
        skip_dataset_fingerprints()
    progress, keeper = ReportProgress(), KeepBestAndLast(config["keep_checkpoints"], overrides.get("save_total_limit"))
    stop = make_resumable(arguments["stage"], checkpoint, keeper)
    callbacks: list[TrainerCallback] = [RequireSoundEnd(may_stop_early="early_stopping_steps" in overrides)]
    if arguments["stage"] != "ppo" and not any(overrides.get(name) for name in _RESHAPING_OVERRIDES):
        callbacks.append(RequireAllRows(row_counts["train"], row_counts.get("validation", 0)))
    scorers = [ScoreLabels(label_task, arguments, folder.root, lambda: stop.has_come)] if label_task else []
    log_path = folder.llamafactory / "output.log"
    # It prints token ids and tables whatever its log level.
    with log_path.open("a", encoding="utf-8") as log, redirect_stdout(log):
        try:
            run_exp(
                # Its own way of saving on SIGTERM leaves the run looking finished.
                {name: v for name, v in arguments.items() if name not in ("save_total_limit", "enable_jit_checkpoint")},
                callbacks=[*callbacks, progress, SaveChatFormat(arguments), *scorers, keeper],
            )
        except (ValueError, ImportError, OSError) as error:
            # Before the first step, these are how it and its libraries refuse a setting or a model.
            if progress.has_begun or getattr(error, "errno", None):
                raise
            traceback.print_exc(file=log)
            raise JobError(
                f"LLaMA-Factory could not start: {sentence(error)}. "
                f"Check the model and the job's overrides; {log_path} has the details."
            ) from error
    if keeper.never_improved and processes.is_first():
        say("Warning: no checkpoint has a lower validation loss than the model had at the start. Lower learning_rate.")
    return keeper.best_step


def write_arguments(path: Path, arguments: Mapping[str, Any]) -> None:
    without_secrets = {name: value for name, value in arguments.items() if not name.endswith(("hub_token", "api_key"))}
    path.write_text(yaml.safe_dump(without_secrets, sort_keys=False, allow_unicode=True), encoding="utf-8")


def merge_adapter(start: Weights, destination: Path, *, trust_remote_code: bool) -> Weights:
    """Full tuning takes no adapter. The sum stays in float32: 16 bits would lose part of what was learned."""
    import torch
    from peft import PeftModel
    from transformers import AutoModelForCausalLM, AutoTokenizer

    say("Merging the earlier adapter into its base.")
    base = AutoModelForCausalLM.from_pretrained(start.base, dtype=torch.float32, trust_remote_code=trust_remote_code)
    PeftModel.from_pretrained(base, str(start.adapter)).merge_and_unload().save_pretrained(destination)
    AutoTokenizer.from_pretrained(start.base, trust_remote_code=trust_remote_code).save_pretrained(destination)
    return Weights(destination)
