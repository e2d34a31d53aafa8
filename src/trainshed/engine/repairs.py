"""Every repair to LLaMA-Factory 0.9.5, each with its reason. Call `apply_repairs` before importing anything of it."""

import functools
import sys
import types
from typing import Any

import transformers


@functools.cache
def apply_repairs() -> None:
    _do_without_torchaudio()
    _keep_placeholders_in_text()


def _do_without_torchaudio() -> None:
    """It imports torchaudio on every path and uses it only for audio; torchaudio does not load beside a CPU torch."""
    # transformers remembers this answer, and so does not mistake the empty module for the real one.
    if not transformers.utils.is_torchaudio_available():
        sys.modules["torchaudio"] = types.ModuleType("torchaudio")


def _keep_placeholders_in_text() -> None:
    """It fills in a user's text and then `{{idx}}`, so an `{{idx}}` within that text would become a number."""
    from llamafactory.data.formatter import StringFormatter

    fill = StringFormatter.apply

    def fill_content_last(self: Any, **values: str) -> Any:
        return fill(self, **dict(sorted(values.items(), key=lambda item: item[0] == "content")))

    StringFormatter.apply = fill_content_last


class Float32Weights(transformers.TrainerCallback):  # type: ignore[misc]
    """It loads weights in their stored type, mostly bfloat16, which a processor without such instructions emulates
    at a small fraction of its float32 speed. No setting of its own changes that."""

    def on_init_end(self, args: Any, state: Any, control: Any, model: Any, **_: Any) -> None:
        if args.use_cpu and not (args.bf16 or args.fp16 or getattr(model, "is_quantized", False)):
            model.float()


class ValidateLastStepOnce(transformers.TrainerCallback):  # type: ignore[misc]
    """It validates once more after training, even if the last step has just been validated."""

    def on_train_end(self, args: Any, state: Any, control: Any, **_: Any) -> None:
        validated_steps = {entry["step"] for entry in state.log_history if "eval_loss" in entry}
        if state.global_step in validated_steps:
            args.do_eval = False
