"""The repairs to LLaMA-Factory 0.9.5, each with its reason. tests/engine/test_repairs.py tests them.

Call `prepare_stage`, or else `apply_repairs`, before importing anything of it.
"""

import functools
import sys
import types
from pathlib import Path
from typing import Any

from .patching import around
from .ppo_repairs import repair_ppo, use_old_trl
from .quick_start import import_quantizer_only_when_used, skip_text_scoring

_STAGES = ("pt", "sft", "dpo", "kto", "rm", "ppo")


@functools.cache
def apply_repairs() -> None:
    """Those that every use of a model needs."""
    _do_without_torchaudio()
    _keep_placeholders_in_text()
    _write_system_turn_once()
    import_quantizer_only_when_used()


def prepare_stage(stage: str, *, scores_text: bool = False) -> None:
    if stage == "ppo":
        use_old_trl()
    _import_one_stage(stage)
    apply_repairs()
    if not scores_text:
        skip_text_scoring()


def repair_training(stage: str, device: str, number_type: str) -> None:
    if device == "cpu":
        _load_weights_as(number_type)
        _keep_quantized_layers_trainable()
    _validate_last_step_once()
    if stage == "rm":
        _resume_reward_model()
    if stage == "ppo":
        repair_ppo(number_type)


def _do_without_torchaudio() -> None:
    """It imports torchaudio on every path and uses it only for audio; torchaudio does not load beside a CPU torch."""
    import transformers

    # transformers remembers this answer, and so does not mistake the empty module for the real one.
    if not transformers.utils.is_torchaudio_available():
        sys.modules["torchaudio"] = types.ModuleType("torchaudio")


def _keep_placeholders_in_text() -> None:
    """It fills in a user's text and then `{{idx}}`, so an `{{idx}}` within that text would become a number."""
    from llamafactory.data.formatter import StringFormatter

    @around(StringFormatter, "apply")
    def _(usual: Any, self: Any, **values: str) -> Any:
        return usual(self, **dict(sorted(values.items(), key=lambda item: item[0] == "content")))


class _EmptySystemPrompt(str):
    """Counts as given, so that its turn is written."""

    def __bool__(self) -> bool:
        return True


def _write_system_turn_once() -> None:
    """Some chat templates write a system turn even without a system prompt. It takes that for part of the user's,
    and so would repeat it before every question, and after a real system prompt."""
    from llamafactory.data import template

    @around(template, "parse_template")
    def _(usual: Any, tokenizer: Any) -> Any:
        parsed = usual(tokenizer)
        (system,), (user,) = parsed.format_system.slots, parsed.format_user.slots
        empty = system.replace("{{content}}", "")
        if not parsed.default_system and empty not in ("", system) and user.startswith(empty):
            parsed.format_user.slots = parsed.format_observation.slots = [user.removeprefix(empty)]
            parsed.default_system = _EmptySystemPrompt()
        return parsed


def _import_one_stage(stage: str) -> None:
    """It imports every stage's trainer. That takes time, and those of DPO and KTO do not load beside PPO's trl."""
    for other in set(_STAGES) - {stage}:
        module = sys.modules[f"llamafactory.train.{other}"] = types.ModuleType(f"llamafactory.train.{other}")
        setattr(module, f"run_{other}", None)


def _load_weights_as(number_type: str) -> None:
    """It loads weights in their stored type, whatever it is told to compute in. A processor emulates a type that it
    lacks at a small fraction of its speed, and converts any other at every step."""
    import torch
    from llamafactory.model import loader

    @around(loader, "init_adapter")
    def _(usual: Any, config: Any, model: Any, model_arguments: Any, tuning: Any, is_trainable: bool) -> Any:
        # Fully tuned weights become float32 next, and must not be rounded on the way.
        if not (is_trainable and tuning.finetuning_type == "full"):
            for weights in model.parameters():
                if type(weights) is torch.nn.Parameter:
                    weights.data = weights.data.to(getattr(torch, number_type))
        return usual(config, model, model_arguments, tuning, is_trainable)


def _keep_quantized_layers_trainable() -> None:
    """At the first validation on a processor with bfloat16, bitsandbytes repacks its 4-bit layers for a kernel that has
    no gradient. QLoRA then goes on without a word, with most of each gradient missing."""
    from llamafactory.model import loader

    @around(loader, "init_adapter")
    def _(usual: Any, config: Any, model: Any, *arguments: Any) -> Any:
        for layer in model.modules():
            if hasattr(layer, "support_avx512bf16_for_cpu"):
                layer.support_avx512bf16_for_cpu = False
        return usual(config, model, *arguments)


def _validate_last_step_once() -> None:
    """It validates once more after training, even if the last step has just been validated."""
    from transformers import Trainer

    @around(Trainer, "train")
    def _(usual: Any, self: Any, *arguments: Any, **options: Any) -> Any:
        result = usual(self, *arguments, **options)
        if any("eval_loss" in entry and entry["step"] == self.state.global_step for entry in self.state.log_history):
            self.args.do_eval = False
        return result


def load_value_head_model(model: Any, checkpoint: Path) -> None:
    """Into the model as it is, whose weights the optimizer may hold already."""
    from peft import set_peft_model_state_dict
    from safetensors.torch import load_file

    set_peft_model_state_dict(model.pretrained_model, load_file(checkpoint / "adapter_model.safetensors"))
    head = load_file(checkpoint / "value_head.safetensors")
    model.v_head.load_state_dict({name.removeprefix("v_head."): weights for name, weights in head.items()})


def _resume_reward_model() -> None:
    """It rewrites a reward model's checkpoints as an adapter and a value head, which its trainer cannot load."""
    from llamafactory.train.rm.trainer import PairwiseTrainer

    around(PairwiseTrainer, "_load_from_checkpoint")(
        lambda usual, self, checkpoint, model=None: load_value_head_model(self.model, Path(checkpoint))
    )
