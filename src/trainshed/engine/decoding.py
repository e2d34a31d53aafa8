"""Greedy decoding, in batches of similar length.

Plain decoders take a path of their own, with the same results as `generate`: prompts are read without padding and a
beginning that they share only once, keys and values are written in place, and a row that has finished leaves the batch.
"""

import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch.nn import functional
from transformers import AttentionInterface, GenerationConfig

from .batching import Request, batches_by_length
from .model_shape import read_shape
from .unpadded import PrefixTree, attend, unwrapped

_ATTENTION = "trainshed_decoding"
_MOST_ROWS = {"cpu": 128, "cuda": 512}
_PROMPT_TOKENS_AT_ONCE = {"cpu": 2048, "cuda": 16384}
_GROWTH_TOKENS = 64
#: `generate` keeps every row until the last has finished, and reads all prompts at once.
_MOST_PADDED_ROWS, _MOST_PADDED_TOKENS = 32, 8192

Finished = list[tuple[Request, list[int]]]


def decode(model: Any, requests: Sequence[Request], stop_ids: Collection[int], cache_bytes: int) -> Iterator[Finished]:
    """Yields after each step, often with nothing: the requests that have just ended, each with its tokens.

    An answer that finished ends with a stop token. `cache_bytes` is the memory that keys and values may take.
    """
    bare = unwrapped(model)
    shape, device = read_shape(bare.config.to_dict()), model.device.type
    longest = max((len(request.prompt_ids) + request.max_new_tokens for request in requests), default=0)
    is_plain = shape is not None and shape.can_go_unpadded(longest) and not _rescales_positions(bare.config)
    token_bytes = 2 * shape.layers * shape.key_size * bare.dtype.itemsize if shape else 1
    rows, tokens = (_MOST_ROWS[device], sys.maxsize) if is_plain else (_MOST_PADDED_ROWS, _MOST_PADDED_TOKENS)
    widest = sys.maxsize if is_plain else (shape and shape.context_tokens) or sys.maxsize
    waiting = batches_by_length(
        requests, most_rows=rows, most_tokens=min(tokens, cache_bytes // token_bytes), widest=widest
    )
    while waiting:
        batch, done = waiting.pop(0), set[int]()
        try:
            for finished in (_decode_plain if is_plain else _decode_padded)(
                bare if is_plain else model, batch, stop_ids
            ):
                done.update(request.index for request, _ in finished)
                yield finished
        except torch.OutOfMemoryError:
            if len(left := [request for request in batch if request.index not in done]) < 2:
                raise
            waiting[:0] = [left[: len(left) // 2], left[len(left) // 2 :]]


def _rescales_positions(config: Any) -> bool:
    """These kinds follow the longest row of a call, which differs between the calls that read a batch's prompts."""
    rope = getattr(config, "rope_parameters", None) or getattr(config, "rope_scaling", None) or {}
    return rope.get("rope_type") in ("dynamic", "longrope")


def _decode_padded(model: Any, batch: Sequence[Request], stop_ids: Collection[int]) -> Iterator[Finished]:
    width, filler = len(batch[0].prompt_ids), min(stop_ids)
    ids = [[filler] * (width - len(request.prompt_ids)) + request.prompt_ids for request in batch]
    mask = [[0] * (width - len(request.prompt_ids)) + [1] * len(request.prompt_ids) for request in batch]
    bare = unwrapped(model)
    # A model's own settings may sample or penalize repeats, and would fill in whatever a call leaves unset.
    own = bare.generation_config
    bare.generation_config = GenerationConfig(do_sample=False, eos_token_id=sorted(stop_ids), pad_token_id=filler)
    try:
        output = bare.generate(
            input_ids=torch.tensor(ids, device=model.device),
            attention_mask=torch.tensor(mask, device=model.device),
            max_new_tokens=max(request.max_new_tokens for request in batch),
            use_cache=True,
        )
    finally:
        bare.generation_config = own
    finished = []
    for request, tokens in zip(batch, output[:, width:].tolist(), strict=True):
        end = next((at + 1 for at, token in enumerate(tokens) if token in stop_ids), len(tokens))
        finished.append((request, tokens[: min(end, request.max_new_tokens)]))
    yield finished


def _decode_plain(model: Any, batch: Sequence[Request], stop_ids: Collection[int]) -> Iterator[Finished]:
    rows: Finished = [(request, []) for request in batch]
    cache, tokens = _Cache(batch, model.device), list[int]()
    most_tokens = _PROMPT_TOKENS_AT_ONCE[model.device.type]
    while len(tokens) < len(batch):
        part = batch[len(tokens) :][: max(most_tokens // len(batch[len(tokens)].prompt_ids), 1)]
        tokens += _next_tokens(model, cache, *cache.read_prompts(len(tokens), part))
        yield []
    while True:
        ended = set()
        for row, ((request, answer), token) in enumerate(zip(rows, tokens, strict=True)):
            answer.append(token)
            if token in stop_ids or len(answer) >= request.max_new_tokens:
                ended.add(row)
        yield [rows[row] for row in sorted(ended)]
        if len(ended) == len(rows):
            return
        rows = [rows[row] for row in cache.drop(ended)]
        tokens = _next_tokens(model, cache, *cache.read_next([answer[-1] for _, answer in rows]))


@torch.no_grad()  # type: ignore[untyped-decorator]
def _next_tokens(model: Any, cache: "_Cache", ids: Any, positions: Any, wanted: Any) -> list[int]:
    with _own_attention(model.config):
        logits = model(
            input_ids=ids,
            position_ids=positions,
            # A mask with four dimensions is passed on as it is, so that none is built.
            attention_mask=torch.empty(1, 1, 0, 0),
            use_cache=False,
            logits_to_keep=wanted,
            decoding_cache=cache,
        ).logits
    tokens: list[int] = logits.argmax(-1).flatten().tolist()
    return tokens


@contextmanager
def _own_attention(config: Any) -> Iterator[None]:
    def attention(module: Any, query: Any, key: Any, value: Any, _: Any, **options: Any) -> tuple[Any, None]:
        return options["decoding_cache"].attend(module.layer_idx, query, key, value, options["scaling"]), None

    AttentionInterface.register(_ATTENTION, attention)
    usual, config._attn_implementation = config._attn_implementation, _ATTENTION
    try:
        yield
    finally:
        config._attn_implementation = usual


class _Cache:
    """A batch's keys and values, by layer, as (keys or values, row, head, position, size). Each row starts at 0."""

    def __init__(self, batch: Sequence[Request], device: Any) -> None:
        self._device = device
        self._lengths = [len(request.prompt_ids) for request in batch]
        self._capacity = max(self._lengths) + min(_GROWTH_TOKENS, max(request.max_new_tokens for request in batch))
        self._layers: dict[int, Any] = {}
        #: While prompts are read: their tree, and the first one's row.
        self._prompts: tuple[PrefixTree, int] | None = None

    def read_prompts(self, first_row: int, part: Sequence[Request]) -> tuple[Any, Any, Any]:
        """Like `read_next`, it gives the model's input, its positions, and where logits are wanted."""
        prompts = [request.prompt_ids for request in part]
        tree = PrefixTree(prompts, max(map(len, prompts)), self._device, share=True)
        self._prompts = tree, first_row
        return tree.tokens, tree.positions, tree.paths[range(len(part)), [len(prompt) - 1 for prompt in prompts]]

    def read_next(self, tokens: list[int]) -> tuple[Any, Any, Any]:
        self._prompts = None
        if max(self._lengths) == self._capacity:
            self._capacity += _GROWTH_TOKENS
            for layer, stored in self._layers.items():
                self._layers[layer] = functional.pad(stored[:, : len(tokens)], (0, 0, 0, _GROWTH_TOKENS))
        self._rows = torch.arange(len(tokens), device=self._device)
        self._positions = torch.tensor(self._lengths, device=self._device)
        self._lengths = [length + 1 for length in self._lengths]
        self._visible = (torch.arange(max(self._lengths), device=self._device) <= self._positions[:, None])[
            :, None, None
        ]
        return torch.tensor(tokens, device=self._device)[:, None], self._positions[:, None], 0

    def drop(self, ended: set[int]) -> list[int]:
        """The last rows move into the places of those that have ended. Gives the old place of each that is left."""
        left = len(self._lengths) - len(ended)
        holes = sorted(row for row in ended if row < left)
        movers = [row for row in range(left, len(self._lengths)) if row not in ended]
        order = list(range(left))
        for hole, mover in zip(holes, movers, strict=True):
            order[hole] = mover
        if holes:
            into, out_of = (torch.tensor(each, device=self._device) for each in (holes, movers))
            for stored in self._layers.values():
                stored[:, into] = stored[:, out_of]
        self._lengths = [self._lengths[row] for row in order]
        return order

    def attend(self, layer: int, query: Any, key: Any, value: Any, scaling: float) -> Any:
        """Takes (rows, heads, tokens, size) and gives (rows, tokens, heads, size)."""
        query, key = query.to(value.dtype), key.to(value.dtype)
        if layer not in self._layers:
            self._layers[layer] = value.new_zeros(2, len(self._lengths), key.shape[1], self._capacity, key.shape[3])
        stored = self._layers[layer]
        if self._prompts:
            tree, first = self._prompts
            rows, width = tree.paths.shape
            for kept, new in zip(stored, (key, value), strict=True):
                kept[first : first + rows, :, :width] = new[0][:, tree.paths].transpose(0, 1)
            return attend(tree, query, key, value, scaling, 0.0, self._device.type == "cpu")
        for kept, new in zip(stored, (key, value), strict=True):
            kept[self._rows, :, self._positions] = new[:, :, 0]
        rows, heads, _, size = key.shape
        keys, values = stored[:, :rows, :, : self._visible.shape[-1]]
        # The query heads that share a key head pose as its tokens, so that keys need not be repeated for them.
        output = functional.scaled_dot_product_attention(
            query.reshape(rows, heads, -1, size), keys, values, attn_mask=self._visible, scale=scaling
        )
        return output.reshape(rows, 1, -1, size)
