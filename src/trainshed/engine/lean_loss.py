"""The next-token loss without its three float32 copies of the logits, which are most of a small model's memory."""

from typing import Any

import torch
from torch.nn import functional

from .trained_logits import IGNORED

# Small enough for a processor's cache.
_CHUNK_VALUES = {"cpu": 2**20, "cuda": 2**26}


class _SummedCrossEntropy(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, logits: Any, targets: Any) -> Any:
        context.save_for_backward(logits, targets)
        parts = zip(_chunks(logits, logits), _chunks(targets, logits), strict=True)
        return sum(functional.cross_entropy(part.float(), wanted, reduction="sum") for part, wanted in parts)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None]:
        logits, targets = context.saved_tensors
        result = torch.empty_like(logits)
        for part, wanted, out in zip(*(_chunks(each, logits) for each in (logits, targets, result)), strict=True):
            chances = part.softmax(-1, dtype=torch.float32)
            chances[torch.arange(len(wanted), device=wanted.device), wanted.clamp(min=0)] -= 1
            out.copy_(chances.mul_(gradient * (wanted != IGNORED)[:, None]))
        return result, None


def use_lean_loss(model: Any) -> None:
    """A call with labels then returns the loss alone."""
    model.loss_function = _next_token_loss
    model.register_forward_hook(_drop_logits)


def _next_token_loss(logits: Any, labels: Any, num_items_in_batch: Any = None, **_: Any) -> Any:
    targets = functional.pad(labels[:, 1:], (0, 1), value=IGNORED).flatten()
    total = _SummedCrossEntropy.apply(logits.flatten(0, 1), targets)
    return total / ((targets != IGNORED).sum() if num_items_in_batch is None else num_items_in_batch)


def _drop_logits(_: Any, inputs: Any, output: Any) -> Any:
    # The trainer would convert them to float32 on their way out.
    return output if output.loss is None else type(output)(loss=output.loss)


def _chunks(tensor: Any, logits: Any) -> Any:
    return tensor.split(max(_CHUNK_VALUES[logits.device.type] // logits.shape[-1], 1))
