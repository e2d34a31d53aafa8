"""Translates a fine-tune's configuration into LLaMA-Factory's arguments. No I/O."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from .split import Split

if TYPE_CHECKING:
    from .hardware import Hardware

_VALIDATIONS_AFTER_START = 4
_MOST_STEPS_BETWEEN_LOGS = 10
_MOST_WARMUP_STEPS = 100
_FEWEST_VALIDATION_ROWS = 100
# With five validations, each row costing a third of a trained one, this keeps them under a tenth of the run.
_TRAINED_ROWS_PER_VALIDATION_ROW = 20


@dataclass(frozen=True)
class FinetuneFolder:
    """Everything that a fine-tune writes in its output folder."""

    root: Path

    @property
    def data(self) -> Path:
        return self.root / "data"

    @property
    def adapter(self) -> Path:
        return self.root / "adapter"

    @property
    def checkpoints(self) -> Path:
        return self.root / "checkpoints"

    @property
    def llamafactory(self) -> Path:
        """Its configuration, its copy of the rows, and what it printed."""
        return self.root / "llamafactory"


def training_arguments(config: Mapping[str, Any], split: Split, hardware: "Hardware") -> dict[str, Any]:
    """Our choices, then the user's `overrides` on top."""
    parameters, overrides = config["parameters"], config["overrides"]
    folder = FinetuneFolder(Path(config["output_dir"]).absolute())
    arguments = {
        "model_name_or_path": config["model"],
        "stage": config["stage"],
        "do_train": True,
        "finetuning_type": config["method"],
        "lora_target": "all",
        "lora_rank": parameters["lora_rank"],
        "lora_alpha": parameters["lora_alpha"],
        "dataset_dir": str(folder.llamafactory),
        "dataset": "train",
        "cutoff_len": parameters["cutoff_len"],
        "output_dir": str(folder.checkpoints),
        "overwrite_output_dir": True,
        "num_train_epochs": parameters["epochs"],
        "learning_rate": parameters["learning_rate"],
        "lr_scheduler_type": "cosine",
        "per_device_train_batch_size": parameters["batch_size"],
        "gradient_accumulation_steps": parameters["gradient_accumulation_steps"],
        "seed": config["seed"],
        # The filter would log the mean of the earlier losses in place of a NaN.
        "logging_nan_inf_filter": False,
        "logging_first_step": True,
        "save_total_limit": 2,
        "disable_tqdm": True,
        "report_to": "none",
        **_hardware_arguments(hardware, overrides),
    }
    steps = planned_steps(arguments | overrides, len(split.train))
    interval = math.ceil(steps / _VALIDATIONS_AFTER_START)
    arguments |= {
        # Rounded down: the first step of a warm-up learns nothing, and a very short run cannot spare it.
        "warmup_steps": min(steps // 30, _MOST_WARMUP_STEPS),
        "logging_steps": min(max(steps // 30, 1), _MOST_STEPS_BETWEEN_LOGS),
        "save_steps": interval,
    }
    if split.validation:
        arguments |= {
            "eval_dataset": "validation",
            "eval_strategy": "steps",
            "eval_steps": interval,
            "eval_on_start": True,
            "per_device_eval_batch_size": (arguments | overrides)["per_device_train_batch_size"],
        }
    return arguments | dict(overrides)


def planned_steps(arguments: Mapping[str, Any], train_rows: int) -> int:
    if arguments.get("max_steps", 0) > 0:
        return int(arguments["max_steps"])
    rows = min(train_rows, arguments.get("max_samples") or train_rows)
    epochs: float = arguments["num_train_epochs"]
    return max(1, math.ceil(math.ceil(rows / _rows_per_step(arguments)) * epochs))


def validation_row_limit(arguments: Mapping[str, Any], train_rows: int) -> int:
    """How many rows each validation may use, so that a short run on a large dataset is not mostly validation."""
    trained_rows = planned_steps(arguments, train_rows) * _rows_per_step(arguments)
    return max(_FEWEST_VALIDATION_ROWS, trained_rows // _TRAINED_ROWS_PER_VALIDATION_ROW)


def _rows_per_step(arguments: Mapping[str, Any]) -> int:
    return max(1, int(arguments["per_device_train_batch_size"] * arguments["gradient_accumulation_steps"]))


def _hardware_arguments(hardware: "Hardware", overrides: Mapping[str, Any]) -> dict[str, bool]:
    on_cpu = hardware.device == "cpu"
    arguments = {"use_cpu": on_cpu, "disable_gradient_checkpointing": on_cpu, "dataloader_pin_memory": not on_cpu}
    # The number types exclude each other, so a user who sets one has chosen for all.
    if {"bf16", "fp16", "pure_bf16"}.isdisjoint(overrides):
        arguments |= {"bf16": hardware.number_type == "bfloat16", "fp16": hardware.number_type == "float16"}
    return arguments
