"""Checks a user's `overrides` against a table of LLaMA-Factory's parameters. No I/O."""

import difflib
import math
import re
from collections.abc import Mapping
from typing import Any

from .errors import JobError
from .parameter_table import Kind

_TOKEN = "A token would be shown with the job. Store it with `trainshed secret set`, and name it under `secrets`"
# These decide what the job's result is and where it lies, which the rest of the platform relies on.
_OWN_FIELDS = {
    "stage": "Set the job's `stage` instead",
    "finetuning_type": "Set the job's `method` instead",
    "model_name_or_path": "Set the job's `model` instead",
    "output_dir": "Set the job's `output_dir` instead",
    "reward_model": "Set the job's `reward_model` instead",
    "reward_model_type": "It follows from the job's `reward_model`",
    "create_new_adapter": "The result would need two adapters. Use `continue_from`, which trains the earlier one on",
    "val_size": "Set `parameters.val_size` instead",
    "hf_hub_token": f"{_TOKEN} as HF_TOKEN",
    "hub_token": f"{_TOKEN} as HF_TOKEN",
    "ms_hub_token": f"{_TOKEN} as MODELSCOPE_API_TOKEN",
    "om_hub_token": _TOKEN,
    "swanlab_api_key": f"{_TOKEN} as SWANLAB_API_KEY",
}
_ABOVE_ZERO = (
    *("learning_rate", "num_train_epochs", "cutoff_len", "lora_rank", "lora_alpha", "max_samples", "max_new_tokens"),
    *("per_device_train_batch_size", "per_device_eval_batch_size", "gradient_accumulation_steps", "ppo_buffer_size"),
    *("save_steps", "eval_steps", "logging_steps"),
)
_EXPECTED = {"boolean": "true or false", "whole": "a whole number", "number": "a number", "text": "text"}
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")


def checked_overrides(config: Mapping[str, Any], table: Mapping[str, Kind], *, complete: bool = True) -> dict[str, Any]:
    """The overrides, with numbers as numbers. Names beyond a table that is not `complete` are let through."""
    checked = {}
    implied = {"stage": config["stage"], "finetuning_type": "full" if config["method"] == "full" else "lora"}
    for name, value in config["overrides"].items():
        if name not in table and complete:
            nearest = difflib.get_close_matches(name[:100], table, n=1)
            advice = f"Did you mean '{nearest[0]}'?" if nearest else "Remove it."
            raise _refusal(name, f"LLaMA-Factory has no such parameter. {advice}")
        if value is None:
            continue
        if name in _OWN_FIELDS and value != implied.get(name):
            raise _refusal(name, f"cannot be overridden. {_OWN_FIELDS[name]}.")
        if name == "quantization_bit" and config["method"] != "qlora":
            raise _refusal(name, "belongs to `method: qlora`. Set that.")
        checked[name] = _as_kind(name, value, table.get(name, "any"))
    return checked


def _as_kind(name: str, value: Any, kind: Kind) -> Any:
    """LLaMA-Factory takes values unchecked: text for a number fails deep in training, and "false" counts as true."""
    if isinstance(kind, tuple):
        if value not in kind:
            raise _refusal(name, f"{_show(value)} is not one of: {', '.join(kind)}.")
        return value
    if kind in ("whole", "number"):
        # YAML 1.1, which many programs write JSON from, reads 2e-5 as text.
        number = float(value) if isinstance(value, str) and _NUMBER.fullmatch(value.strip()) else value
        if type(number) in (int, float) and abs(number) < 2**63 and (kind == "number" or number == math.floor(number)):
            if name in _ABOVE_ZERO and number <= 0:
                raise _refusal(name, f"{_show(value)} is too small. It must be above 0.")
            return int(number) if kind == "whole" else number
    elif kind == "any" or isinstance(value, bool if kind == "boolean" else str):
        return value
    raise _refusal(name, f"{_show(value)} is not {_EXPECTED[kind]}.")


def _refusal(name: str, problem: str) -> JobError:
    field = f"overrides.{name[:100] if name.isprintable() else _show(name)}"
    return JobError(f"{field}: {problem}", field)


def _show(value: object) -> str:
    return repr(value)[:60]
