"""Chooses how a run is computed. No choice changes the rows of a step, or the loss on them. No I/O."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from .hardware import Hardware
from .memory import Workload, batch_tokens, estimate_bytes
from .output import size

#: With any of these, the model or the loss is no longer the one that the padding-free path was tested on.
_NEED_PADDING = (
    *("packing", "neat_packing", "flash_attn", "shift_attn", "mixture_of_depths", "torch_compile", "fp8"),
    *("enable_liger_kernel", "use_unsloth", "use_kt", "use_v1_kernels", "use_hyper_parallel", "deepspeed", "fsdp"),
    *("compute_accuracy", "predict_with_generate", "use_asft_loss", "upcast_layernorm"),
)
_SPLIT_OVERRIDES = ("per_device_train_batch_size", "gradient_accumulation_steps")
# KTO takes its reference point from each micro-batch, and PPO its averages.
_SPLITTABLE_STAGES = ("sft", "dpo", "rm")
#: Larger micro-batches are no faster on a processor.
_MOST_CPU_TOKENS = 4096
_BUDGET_SHARE = 0.85


@dataclass(frozen=True)
class Choices:
    device: str
    number_type: str
    threads: int
    micro_batch: int
    accumulation: int
    checkpointing: bool
    padding_free: bool

    def describe(self) -> str:
        return (
            f"micro-batches of {self.micro_batch}, {self.number_type}, "
            f"{'no padding' if self.padding_free else 'padded'}, "
            f"gradient checkpointing {'on' if self.checkpointing else 'off'}"
        )


def number_type_for(overrides: Mapping[str, Any], hardware: Hardware) -> str:
    # The number types exclude each other, so a user who sets one has chosen for all.
    if {"bf16", "fp16", "pure_bf16"}.isdisjoint(overrides):
        return hardware.number_type
    if overrides.get("fp16"):
        return "float16"
    return "bfloat16" if overrides.get("bf16") or overrides.get("pure_bf16") else "float32"


def allows_padding_free(config: Mapping[str, Any]) -> bool:
    overrides = config["overrides"]
    if config["parameters"].get("padding_free") is False or overrides.get("ignore_pad_token_for_loss") is False:
        return False
    return not any(overrides.get(name) not in (None, False, "auto") for name in _NEED_PADDING)


def choose(
    config: Mapping[str, Any], arguments: Mapping[str, Any], hardware: Hardware, work: Workload | None
) -> Choices:
    """The fastest way that fits, or else the one that needs least. `work` is None for a model of unknown size."""
    asked = Choices(
        device=hardware.device,
        number_type=number_type_for(config["overrides"], hardware),
        threads=hardware.threads,
        micro_batch=arguments["per_device_train_batch_size"],
        accumulation=arguments["gradient_accumulation_steps"],
        checkpointing=hardware.device != "cpu",
        padding_free=work is not None and work.padding_free,
    )
    own_checkpointing = _own_checkpointing(config["overrides"])
    if work is None:
        return asked if own_checkpointing is None else replace(asked, checkpointing=own_checkpointing)
    options = [
        replace(split, checkpointing=checkpointing)
        for checkpointing in ((False, True) if own_checkpointing is None else (own_checkpointing,))
        for split in (_splits(asked) if _may_split(config) else (asked,))
    ]
    if hardware.device == "cpu" and work.stage == "sft":
        options = [each for each in options if batch_tokens(work, each.micro_batch) <= _MOST_CPU_TOKENS] or [
            each for each in options if each.micro_batch == options[-1].micro_batch
        ]
    budget = hardware.free_bytes or hardware.memory_bytes
    fitting = (each for each in options if budget is None or needed_bytes(work, each) <= _BUDGET_SHARE * budget)
    return next(fitting, options[-1])


def needed_bytes(work: Workload, choices: Choices) -> int:
    return estimate_bytes(
        work, choices.micro_batch, accumulates=choices.accumulation > 1, checkpointing=choices.checkpointing
    )


def memory_advice(work: Workload, choices: Choices, limit_bytes: int) -> str:
    """The changes that would make a run fit, each with what it would then need."""
    rows = choices.micro_batch * choices.accumulation
    least = replace(choices, micro_batch=1, accumulation=rows, checkpointing=True)
    half = max(each.width for each in work.sizes) // 2
    halved = [
        replace(s, width=min(s.width, half), own=min(s.own, half), trained=min(s.trained, half)) for s in work.sizes
    ]
    changes = []
    if choices.micro_batch > 1:
        changes.append((f"batch_size: 1 with gradient_accumulation_steps: {rows}", work))
    if not choices.checkpointing:
        changes.append(("gradient checkpointing, which `overrides` turn off", work))
    changes += [(f"method: {method}", replace(work, method=method)) for method in _cheaper_methods(work.method)]
    if half >= 64:
        changes.append((f"cutoff_len: {half}", replace(work, sizes=halved)))
    needs = [(change, needed_bytes(changed, least)) for change, changed in changes]
    ways = [f"use {change} (about {size(need)})" for change, need in needs if need <= limit_bytes]
    more = "a GPU with more memory" if work.device == "cuda" else "more memory"
    return f"To make it fit, {', '.join([*ways, f'ask for {more}'])}, or choose a smaller model."


def _cheaper_methods(method: str) -> tuple[str, ...]:
    return {"full": ("lora", "qlora"), "lora": ("qlora",)}.get(method, ())


def _own_checkpointing(overrides: Mapping[str, Any]) -> bool | None:
    if overrides.get("gradient_checkpointing") or overrides.get("use_unsloth_gc"):
        return True
    if "disable_gradient_checkpointing" in overrides:
        return not overrides["disable_gradient_checkpointing"]
    return False if "gradient_checkpointing" in overrides else None


def _may_split(config: Mapping[str, Any]) -> bool:
    is_own = "gradient_accumulation_steps" in config["parameters"] or config["overrides"].keys() & _SPLIT_OVERRIDES
    return config["stage"] in _SPLITTABLE_STAGES and not is_own


def _splits(asked: Choices) -> Iterator[Choices]:
    """The largest micro-batch first."""
    for rows in range(min(asked.micro_batch, 1024), 0, -1):
        if asked.micro_batch % rows == 0:
            yield replace(asked, micro_batch=rows, accumulation=asked.accumulation * asked.micro_batch // rows)
