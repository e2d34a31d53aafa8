"""Translates a fine-tune's configuration into LLaMA-Factory's arguments. No I/O."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .choices import Choices
from .output_folder import FinetuneFolder

_VALIDATIONS_AFTER_START = 4
_MOST_STEPS_BETWEEN_CHECKPOINTS = 500
_MOST_STEPS_BETWEEN_LOGS = 10
_MOST_WARMUP_STEPS = 100
_FEWEST_VALIDATION_ROWS = 100
# With five validations, each row costing a third of a trained one, this keeps them under a tenth of the run.
_TRAINED_ROWS_PER_VALIDATION_ROW = 20
# PPO's update assumes that answers were drawn from the model's own distribution, which its defaults narrow.
_PPO_SAMPLING = {"max_new_tokens": 128, "temperature": 1.0, "top_k": 0, "top_p": 1.0}


@dataclass(frozen=True)
class Weights:
    """Folders on this machine."""

    base: Path
    adapter: Path | None = None


def learning_arguments(config: Mapping[str, Any]) -> dict[str, Any]:
    """What decides what is learned, with the user's `overrides` on top."""
    parameters, method = config["parameters"], config["method"]
    arguments = {
        "stage": config["stage"],
        "do_train": True,
        "finetuning_type": "full" if method == "full" else "lora",
        "cutoff_len": parameters["cutoff_len"],
        "num_train_epochs": parameters["epochs"],
        "learning_rate": parameters["learning_rate"],
        "lr_scheduler_type": "cosine",
        "per_device_train_batch_size": parameters["batch_size"],
        "gradient_accumulation_steps": parameters.get("gradient_accumulation_steps", 1),
        "seed": config["seed"],
    }
    if method != "full":
        arguments |= {
            "lora_target": "all",
            "lora_rank": parameters["lora_rank"],
            "lora_alpha": parameters["lora_alpha"],
        }
    if method == "qlora":
        arguments |= {"quantization_bit": 4, "quantization_method": "bnb"}
    if config["stage"] == "ppo":
        arguments |= _PPO_SAMPLING
    return arguments | dict(config["overrides"])


def training_arguments(
    config: Mapping[str, Any], model: Weights, reward: Weights | None, choices: Choices, steps: int, *, validates: bool
) -> dict[str, Any]:
    """All of them."""
    folder, learning = FinetuneFolder(Path(config["output_dir"])), learning_arguments(config)
    arguments = {
        **_model_arguments(config, learning, model, reward),
        **learning,
        "dataset_dir": str(folder.llamafactory),
        "dataset": "train",
        "output_dir": str(folder.checkpoints),
        "overwrite_output_dir": True,
        # Rounded down: the first step of a warm-up learns nothing, and a very short run cannot spare it.
        **({} if "warmup_ratio" in learning else {"warmup_steps": min(steps // 30, _MOST_WARMUP_STEPS)}),
        "logging_steps": min(max(steps // 30, 1), _MOST_STEPS_BETWEEN_LOGS),
        # The filter would log the mean of the earlier losses in place of a NaN.
        "logging_nan_inf_filter": False,
        "logging_first_step": True,
        "disable_tqdm": True,
        "report_to": "none",
        **_checkpoint_arguments(config["overrides"], steps, validates),
        **_speed_arguments(choices, config["overrides"], validates),
    }
    return arguments | dict(config["overrides"])


def rows_per_step(arguments: Mapping[str, Any], processes: int) -> int:
    buffer = arguments.get("ppo_buffer_size", 1) if arguments["stage"] == "ppo" else 1
    return int(arguments["per_device_train_batch_size"] * arguments["gradient_accumulation_steps"] * buffer * processes)


def planned_steps(arguments: Mapping[str, Any], train_rows: int, processes: int) -> int:
    if arguments.get("max_steps", 0) > 0:
        return int(arguments["max_steps"])
    batches = min(train_rows, arguments.get("max_samples") or train_rows) / rows_per_step(arguments, processes)
    # PPO leaves an epoch's last, smaller batch to the next shuffle.
    in_epoch = math.floor(batches) if arguments["stage"] == "ppo" else math.ceil(batches)
    return max(1, math.ceil(in_epoch * float(arguments["num_train_epochs"])))


def validation_row_limit(rows_seen: int) -> int:
    """How many rows each validation may use, so that a short run on a large dataset is not mostly validation."""
    return max(_FEWEST_VALIDATION_ROWS, rows_seen // _TRAINED_ROWS_PER_VALIDATION_ROW)


def needs_own_reference(config: Mapping[str, Any]) -> bool:
    """Whether the model that a preference stage must stay near is loaded beside the trained one."""
    overrides = config["overrides"]
    if config["stage"] in ("sft", "rm") or overrides.get("pref_loss") in ("orpo", "simpo"):
        return False
    # Otherwise the reference is the trained model with its adapter switched off.
    return bool(config["method"] == "full" or config["model"]["adapter"] or overrides.get("ref_model"))


def _model_arguments(
    config: Mapping[str, Any], learning: Mapping[str, Any], model: Weights, reward: Weights | None
) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "model_name_or_path": str(model.base),
        "trust_remote_code": config["trust_remote_code"],
    }
    bits = learning.get("quantization_bit")
    if model.adapter:
        arguments["adapter_name_or_path"] = str(model.adapter)
        # With the adapter switched off, the reference would be the bare base, and training would pull back to that.
        if needs_own_reference(config) and "ref_model" not in learning:
            arguments |= {"ref_model": str(model.base), "ref_model_adapters": str(model.adapter)}
            arguments["ref_model_quantization_bit"] = bits
    if reward and reward.base == model.base:
        arguments |= {"reward_model_type": "lora", "reward_model": str(reward.adapter)}
    elif reward:
        arguments |= {"reward_model_type": "full", "reward_model": str(reward.base)}
        arguments |= {"reward_model_adapters": str(reward.adapter), "reward_model_quantization_bit": bits}
    return arguments


def _checkpoint_arguments(overrides: Mapping[str, Any], steps: int, validates: bool) -> dict[str, Any]:
    """A schedule that the user gives for saving or for validating holds for both."""
    interval = min(math.ceil(steps / _VALIDATIONS_AFTER_START), _MOST_STEPS_BETWEEN_CHECKPOINTS)
    interval = overrides.get("save_steps") or overrides.get("eval_steps") or interval
    strategy = "epoch" if "epoch" in (overrides.get("save_strategy"), overrides.get("eval_strategy")) else "steps"
    arguments = {"save_strategy": strategy, "save_steps": interval, "save_total_limit": 3}
    if validates:
        arguments |= {"eval_dataset": "validation", "eval_strategy": strategy, "eval_steps": interval}
        arguments |= {"eval_on_start": True, "metric_for_best_model": "eval_loss"}
    return arguments


def _speed_arguments(choices: Choices, overrides: Mapping[str, Any], validates: bool) -> dict[str, Any]:
    arguments: dict[str, Any] = {
        "use_cpu": choices.device == "cpu",
        "per_device_train_batch_size": choices.micro_batch,
        "gradient_accumulation_steps": choices.accumulation,
        "disable_gradient_checkpointing": not choices.checkpointing,
    }
    if validates:
        arguments["per_device_eval_batch_size"] = choices.micro_batch
    if not overrides.get("pure_bf16"):
        arguments |= {"bf16": choices.number_type == "bfloat16", "fp16": choices.number_type == "float16"}
    return arguments
