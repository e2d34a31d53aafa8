"""Estimates the peak memory of one training process: its resident set on a CPU, the card's memory on a GPU. No I/O.

The terms count the tensors that a step keeps. benchmarks/finetune_memory.py compares the sum with measured peaks.
"""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

from .model_shape import ModelShape

#: Up to this width a processor attends by plain matrix products, which keep their weights for the gradient.
WIDEST_IN_BLOCKS = 2048

_RUNTIME_BYTES = {"cpu": 780 * 2**20, "cuda": 1024 * 2**20}
#: An allocator's waste, on what is freed and taken again at each step.
_WASTE = 1.1
_QUANTIZED_BYTES = 0.53
#: A weight and Adam's two moments, in float32; and its gradient.
_TRAINED_BYTES = 12
_GRADIENT_BYTES = 4
#: In float32: the log-probabilities, their gradient, and that of the logits.
_LOGIT_BYTES = 12


@dataclass(frozen=True)
class RowSize:
    """In tokens, after any cut."""

    #: Its longest conversation; a preference pair has two.
    width: int
    #: Those that are computed without padding, not counting the beginning that all rows share.
    own: int
    #: The most that one conversation trains on.
    trained: int


@dataclass(frozen=True)
class Workload:
    shape: ModelShape
    sizes: Sequence[RowSize]
    #: How many rows the run goes through.
    rows_seen: int
    stage: str
    method: str
    lora_rank: int
    device: str
    number_bytes: int
    padding_free: bool
    #: Frozen models beside the trained one: a reference, a reward model.
    other_models: int = 0
    processes: int = 1


def estimate_bytes(work: Workload, micro_batch: int, *, accumulates: bool, checkpointing: bool) -> int:
    trained = work.shape.parameters if work.method == "full" else work.shape.lora_parameters(work.lora_rank)
    # Several processes keep a second copy of the gradients, to exchange.
    lasting = _frozen_bytes(work) + trained * (_TRAINED_BYTES + _GRADIENT_BYTES * (work.processes > 1))
    narrow_copy = trained * 2 * (work.number_bytes == 2)
    forward = _WASTE * (_activation_bytes(work, micro_batch, checkpointing) + _logit_bytes(work, micro_batch))
    # Gradients grow while what the forward pass kept is freed, unless an earlier micro-batch has left them.
    gradients = trained * _GRADIENT_BYTES
    passing = forward + gradients if accumulates else max(forward, gradients + forward / 2)
    return round(_RUNTIME_BYTES[work.device] + lasting + narrow_copy + passing)


def batch_tokens(work: Workload, micro_batch: int) -> float:
    """The tokens that are computed for the run's largest micro-batch."""
    if work.padding_free:
        return _largest_sum([size.own for size in work.sizes], micro_batch, work.rows_seen)
    return _sequences(work, micro_batch) * _largest_sum([size.width for size in work.sizes], 1, work.rows_seen)


def _frozen_bytes(work: Workload) -> float:
    shape = work.shape
    each = work.number_bytes if work.device == "cpu" else shape.stored_bytes
    model: float = shape.parameters * each
    if work.method == "qlora":
        # On a CPU the file that was quantized stays mapped.
        mapped = shape.stored_bytes if work.device == "cpu" else 0
        model += shape.linear_parameters * (_QUANTIZED_BYTES + mapped - each)
    return model * (work.other_models + (work.method != "full"))


def _activation_bytes(work: Workload, micro_batch: int, checkpointing: bool) -> float:
    shape, tokens = work.shape, batch_tokens(work, micro_batch)
    values: float = 4 * shape.hidden + 2 * shape.query_size + 4 * shape.inner
    widths = [size.width for size in work.sizes]
    if work.padding_free and work.device == "cpu" and max(widths) <= WIDEST_IN_BLOCKS:
        keys = sum(width * width for width in widths) / sum(widths) / 2 + 64
        values += keys * (shape.heads + shape.key_size / 32)
    else:
        values += 3 * shape.query_size
    layer_bytes = values * work.number_bytes
    if work.method == "full" or not work.padding_free:
        # Norms are kept in float32, and each projection keeps its own narrow copy of its input.
        layer_bytes += shape.hidden * (8 + 3 * work.number_bytes)
    if checkpointing:
        return tokens * (2 * layer_bytes + shape.layers * shape.hidden * 4)
    return tokens * layer_bytes * shape.layers


def _logit_bytes(work: Workload, micro_batch: int) -> float:
    trained = [size.trained for size in work.sizes]
    if not work.padding_free or work.stage == "ppo":
        positions = _sequences(work, micro_batch) * _largest_sum([s.width for s in work.sizes], 1, work.rows_seen)
    elif work.stage == "sft":
        # The lean loss holds only the logits and their gradient.
        return _largest_sum(trained, micro_batch, work.rows_seen) * work.shape.vocabulary * 2 * work.number_bytes
    elif work.stage == "rm":
        positions = 0
    else:
        positions = _sequences(work, micro_batch) * _largest_sum(trained, 1, work.rows_seen)
    # The preference stages hold the reference model's logits beside the trained one's.
    return positions * work.shape.vocabulary * _LOGIT_BYTES * (1 if work.stage in ("sft", "rm") else 1.5)


def _sequences(work: Workload, micro_batch: int) -> int:
    return micro_batch * (2 if work.stage in ("dpo", "rm") else 1)


def _largest_sum(values: Sequence[int], drawn: int, rows_seen: int) -> float:
    """About the largest sum of `drawn` random values that a run meets."""
    ranked = sorted(values, reverse=True)
    longest = ranked[len(ranked) // (rows_seen + 1)]
    surprise = math.sqrt(2 * math.log(max(rows_seen / drawn, 1)))
    mean = statistics.fmean(values)
    by_chance = drawn * mean + surprise * statistics.pstdev(map(float, values)) * math.sqrt(drawn)
    return min(drawn * longest, max(by_chance, longest + (drawn - 1) * mean))
