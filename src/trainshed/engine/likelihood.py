"""Has a model read given answers: for their log-probability, or for a reward model's reward."""

import sys
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch.nn import functional

from .batching import Request, batches_by_length
from .chat_format import Exchange
from .model_shape import read_shape
from .scoring import Reading
from .trained_logits import IGNORED, only_trained_positions, skip_logits
from .unpadded import remove_padding, unwrapped

_TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 8192}
_POSITIONS_AT_ONCE = 256


def read_answers(model: Any, exchanges: Sequence[Exchange], head: Any = None) -> Iterator[list[tuple[int, Reading]]]:
    """Yields each batch's readings, with their places in `exchanges`. `head` is a reward model's last layer."""
    bare = unwrapped(model)
    shape, device = read_shape(bare.config.to_dict()), model.device.type
    if shape and shape.can_go_unpadded(max((len(prompt) + len(answer) for prompt, answer in exchanges), default=0)):
        remove_padding(bare.get_decoder(), share_prefixes=True, in_blocks=device == "cpu")
    if head is not None:
        skip_logits(bare)
    requests = [Request(index, prompt, len(answer)) for index, (prompt, answer) in enumerate(exchanges)]
    limits = {"most_rows": sys.maxsize, "most_tokens": _TOKENS_AT_ONCE[device], "widest": sys.maxsize}
    for batch in batches_by_length(requests, **limits):
        part = [exchanges[request.index] for request in batch]
        with torch.no_grad():
            values = _log_probabilities(bare, part) if head is None else _rewards(bare, part, head)
        yield [(each.index, Reading(each.max_new_tokens, value)) for each, value in zip(batch, values, strict=True)]


def _log_probabilities(model: Any, exchanges: Sequence[Exchange]) -> list[float]:
    labels = _padded([[IGNORED] * len(prompt) + answer for prompt, answer in exchanges], IGNORED, model.device)
    with only_trained_positions(model, labels, keep_rows=False) as wanted:
        logits = model(**_inputs(exchanges, model.device)).logits[0, :-1]
    parts = zip(logits.split(_POSITIONS_AT_ONCE), wanted[0, 1:].split(_POSITIONS_AT_ONCE), strict=True)
    losses = torch.cat([functional.cross_entropy(part.float(), targets, reduction="none") for part, targets in parts])
    lengths = [len(answer) for _, answer in exchanges]
    return [-float(row.sum()) for row in losses[: sum(lengths)].cpu().double().split(lengths)]


def _rewards(model: Any, exchanges: Sequence[Exchange], head: Any) -> list[float]:
    """At each answer's last token, where it was trained."""
    states = model(**_inputs(exchanges, model.device), output_hidden_states=True).hidden_states[-1]
    last = states[range(len(exchanges)), [len(prompt) + len(answer) - 1 for prompt, answer in exchanges]]
    rewards: list[float] = head(last.float().cpu())[:, 0].tolist()
    return rewards


def _inputs(exchanges: Sequence[Exchange], device: Any) -> dict[str, Any]:
    rows = [prompt + answer for prompt, answer in exchanges]
    mask = _padded([[1] * len(row) for row in rows], 0, device)
    return {"input_ids": _padded(rows, 0, device), "attention_mask": mask, "use_cache": False}


def _padded(rows: Sequence[list[int]], filler: int, device: Any) -> Any:
    width = max(map(len, rows))
    return torch.tensor([row + [filler] * (width - len(row)) for row in rows], device=device)
