"""Computes logits only at the positions that a loss reads.

The output layer is given just those positions, and the labels are shortened to match, so the model's and the
trainers' own losses run unchanged.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional

IGNORED = -100
# A processor's matrix library compiles a kernel for each new shape.
_POSITION_MULTIPLE = 8


@contextmanager
def only_trained_positions(model: Any, labels: Any, *, keep_rows: bool) -> Iterator[Any]:
    """Gives the labels that go with the logits which `model` returns in the block.

    Without `keep_rows` the batch becomes one row, which suits a loss that sums over all tokens.
    """
    targets = functional.pad(labels[:, 1:], (0, 1), value=IGNORED)
    if not keep_rows:
        targets = targets.reshape(1, -1)
    trained = targets != IGNORED
    # One more than are trained: a loss drops the last position, as nothing follows it.
    needed = int(trained.sum(1).max()) + 1
    width = min(needed + -needed % _POSITION_MULTIPLE, targets.shape[1])
    # Before 2.6, which an image may have, torch cannot sort booleans on a GPU.
    positions = (~trained).byte().argsort(dim=1, stable=True)[:, :width]
    rows = torch.arange(len(targets), device=targets.device)[:, None]

    def pick(_: Any, inputs: tuple[Any]) -> Any:
        return inputs[0].reshape(*targets.shape, -1)[rows, positions]

    with _output_layer(model).register_forward_pre_hook(pick):
        yield functional.pad(targets[rows, positions][:, :-1], (1, 0), value=IGNORED)


def skip_logits(model: Any) -> None:
    """For a reward model, which reads only its value head."""
    _output_layer(model).register_forward_pre_hook(lambda _, inputs: inputs[0][:, :1])


def _output_layer(model: Any) -> Any:
    # `module` is the model inside a wrapper for several processes.
    return getattr(model, "module", model).get_output_embeddings()
