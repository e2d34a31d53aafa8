"""Puts the padding-free path into LLaMA-Factory's models and trainers."""

from collections.abc import Mapping
from typing import Any

import torch

from .choices import Choices
from .lean_layers import use_lean_layers
from .lean_loss import use_lean_loss
from .patching import around
from .trained_logits import only_trained_positions, skip_logits
from .unpadded import remove_padding, unwrapped


def apply_choices(choices: Choices, stage: str) -> None:
    from llamafactory.model import loader

    torch.set_num_threads(choices.threads)
    if not choices.padding_free:
        return

    @around(loader, "init_adapter")
    def _(usual: Any, *arguments: Any, **options: Any) -> Any:
        model = usual(*arguments, **options)
        speed_up(model, stage, in_blocks=choices.device == "cpu")
        return model

    if shorten := {"sft": _shorten_sft, "dpo": _shorten_dpo, "kto": _shorten_kto, "rm": _shorten_rm}.get(stage):
        shorten()


def speed_up(model: Any, stage: str, *, in_blocks: bool) -> None:
    """`model` may have an adapter around it."""
    bare = unwrapped(model)
    has_dropout = getattr(bare.config, "attention_dropout", 0) or any(
        isinstance(layer, torch.nn.Dropout) and layer.p for layer in bare.modules()
    )
    remove_padding(bare.get_decoder(), share_prefixes=not has_dropout, in_blocks=in_blocks)
    use_lean_layers(bare)
    if stage == "sft":
        use_lean_loss(bare)
    elif stage == "rm":
        skip_logits(bare)


def _shorten_sft() -> None:
    from llamafactory.train.sft.trainer import CustomSeq2SeqTrainer

    @around(CustomSeq2SeqTrainer, "compute_loss")
    def _(usual: Any, self: Any, model: Any, inputs: Mapping[str, Any], *arguments: Any, **options: Any) -> Any:
        with only_trained_positions(model, inputs["labels"], keep_rows=False) as labels:
            return usual(self, model, {**inputs, "labels": labels}, *arguments, **options)


def _shorten_dpo() -> None:
    from llamafactory.train.dpo.trainer import CustomDPOTrainer

    @around(CustomDPOTrainer, "concatenated_forward")
    def _(usual: Any, self: Any, model: Any, batch: Mapping[str, Any], **options: Any) -> Any:
        with only_trained_positions(model, batch["labels"], keep_rows=True) as labels:
            return usual(self, model, {**batch, "labels": labels}, **options)


def _shorten_kto() -> None:
    from llamafactory.train.kto.trainer import CustomKTOTrainer

    @around(CustomKTOTrainer, "forward")
    def _(usual: Any, self: Any, model: Any, batch: Mapping[str, Any], prefix: str = "") -> Any:
        with only_trained_positions(model, batch[f"{prefix}labels"], keep_rows=True) as labels:
            return usual(self, model, {**batch, f"{prefix}labels": labels}, prefix)


def _shorten_rm() -> None:
    from llamafactory.train.rm.trainer import PairwiseTrainer

    @around(PairwiseTrainer, "compute_loss")
    def _(usual: Any, self: Any, model: Any, inputs: Mapping[str, Any], *arguments: Any, **options: Any) -> Any:
        # Given labels, the model would work out a next-token loss that nobody reads.
        return usual(self, model, {**inputs, "labels": None}, *arguments, **options)
