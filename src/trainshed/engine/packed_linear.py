"""Linear layers whose float32 weights are laid out once for the processor's matrix library.

Decoding multiplies a few rows by every weight, and the usual product spends up to half its time rearranging them.
"""

from functools import partial
from typing import Any

import torch


def pack_linear_layers(model: Any) -> None:
    """The model can then only be run: its weights are no longer there to be saved, moved or trained."""
    operations = torch.ops.mkldnn
    # These are what torch's own compiler uses. They are no public interface, so an image's torch may lack them.
    if not all(hasattr(operations, name) for name in ("_reorder_linear_weight", "_linear_pointwise")):
        return
    shared = model.get_input_embeddings().weight
    for layer in model.modules():
        if type(layer) is torch.nn.Linear and layer.weight.dtype == torch.float32:
            layer.forward = partial(_product, operations._reorder_linear_weight(layer.weight.detach()), layer.bias)
            if layer.weight is not shared:
                layer.weight.data = torch.empty(0)


def _product(weight: Any, bias: Any, x: Any) -> Any:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")
