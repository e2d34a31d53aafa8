"""What peft's and transformers' layers compute, with fewer passes over memory and less kept for the gradient."""

from functools import partial
from typing import Any

import torch
from peft.tuners import lora


class _LoraProduct(torch.autograd.Function):  # type: ignore[misc]
    """x Wᵀ + x Aᵀ Bᵀ for a frozen W. Each sum is made by the matrix product itself."""

    @staticmethod
    def forward(context: Any, x: Any, weight: Any, bias: Any, down: Any, up: Any) -> Any:
        narrow = x @ down.T
        context.save_for_backward(x, weight, down, up, narrow)
        return torch.nn.functional.linear(x, weight, bias).addmm_(narrow, up.T)

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, ...]:
        x, weight, down, up, narrow = context.saved_tensors
        narrow_gradient = gradient @ up
        x_gradient = (gradient @ weight).addmm_(narrow_gradient, down) if context.needs_input_grad[0] else None
        return x_gradient, None, None, narrow_gradient.T @ x, (narrow.T @ gradient).T


class _RmsNorm(torch.autograd.Function):  # type: ignore[misc]
    """The division by the root mean square, in float32, which keeps only its narrower result."""

    @staticmethod
    def forward(context: Any, x: Any, epsilon: float) -> Any:
        wide = x.float()
        scale = torch.linalg.vecdot(wide, wide)[..., None].div_(x.shape[-1]).add_(epsilon).rsqrt_()
        normed = (wide * scale).to(x.dtype)
        context.save_for_backward(normed, scale)
        return normed

    @staticmethod
    def backward(context: Any, gradient: Any) -> tuple[Any, None]:
        normed, scale = context.saved_tensors
        wide, wide_gradient = normed.float(), gradient.float()
        along = torch.linalg.vecdot(wide, wide_gradient)[..., None]
        return wide_gradient.addcmul(wide, along, value=-1 / wide.shape[-1]).mul_(scale).to(normed.dtype), None


def use_lean_layers(model: Any) -> None:
    for layer in model.modules():
        if isinstance(layer, lora.LoraLayer) and isinstance(layer.get_base_layer(), torch.nn.Linear):
            layer.forward = partial(_lora_forward, layer, layer.forward)
        # Gemma's, which has `eps` instead, scales by one plus its weight.
        elif type(layer).__name__.endswith("RMSNorm") and hasattr(layer, "variance_epsilon"):
            layer.forward = partial(_norm_forward, layer)


def _norm_forward(layer: Any, x: Any) -> Any:
    with torch.autocast(x.device.type, enabled=False):
        return layer.weight * _RmsNorm.apply(x, layer.variance_epsilon)


def _lora_forward(layer: Any, usual: Any, x: Any, *arguments: Any, **options: Any) -> Any:
    if arguments or options or not _is_plain_lora(layer):
        return usual(x, *arguments, **options)
    (name,), base, device = layer.active_adapters, layer.base_layer, x.device.type
    down, up = layer.lora_A[name].weight, layer.lora_B[name].weight * layer.scaling[name]
    dtype = torch.get_autocast_dtype(device) if torch.is_autocast_enabled(device) else down.dtype
    flat, down, up = x.reshape(-1, x.shape[-1]).to(dtype), down.to(dtype), up.to(dtype)
    if type(base) is torch.nn.Linear and base.weight.dtype == dtype:
        output = _LoraProduct.apply(flat, base.weight, None if base.bias is None else base.bias.to(dtype), down, up)
    else:
        output = base(x.reshape(flat.shape))
        output = torch.addmm(output.to(dtype), flat @ down.T, up.T).to(output.dtype)
    return output.view(*x.shape[:-1], -1)


def _is_plain_lora(layer: Any) -> bool:
    if layer.disable_adapters or layer.merged or len(layer.active_adapters) != 1:
        return False
    (name,) = layer.active_adapters
    return (
        name in layer.lora_A
        and name not in layer.lora_variant
        and isinstance(layer.lora_dropout[name], torch.nn.Identity)
        and layer.lora_B[name].bias is None
        and not any(weights.requires_grad for weights in layer.base_layer.parameters(recurse=False))
    )
