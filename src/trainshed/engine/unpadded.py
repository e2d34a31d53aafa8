"""Runs a decoder on a batch's tokens alone: no padding, and a beginning that rows share only once.

The rows are merged into a tree of prefixes, whose nodes are laid out as one sequence. Every layer but attention treats
tokens one by one, and attention is told each token's ancestors, so results and gradients are those of the padded batch.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import torch
from torch.nn import functional
from transformers import AttentionInterface, AttentionMaskInterface

from .memory import WIDEST_IN_BLOCKS

_ATTENTION = "trainshed_unpadded"
# A processor's matrix library compiles a kernel for each new shape, so sizes are rounded up to keep them few.
_TOKEN_MULTIPLE = 16
_KEY_MULTIPLE = 32
_BLOCK_TOKENS = 64


@dataclass(frozen=True)
class _Blocks:
    """For each run of `_BLOCK_TOKENS` nodes, the nodes that any of them attends to, and which attends to which."""

    keys: Any
    key_counts: list[int]
    allowed: list[Any]


class PrefixTree:
    def __init__(self, rows: Sequence[Sequence[int]], width: int, device: Any, *, share: bool) -> None:
        """`rows` have no padding, and at most `width` tokens."""
        nodes: dict[tuple[int, int], int] = {}
        tokens: list[int] = []
        #: Where each node first occurs in the padded batch, counted row by row.
        places: list[int] = []
        paths = []
        for number, row in enumerate(rows):
            path: list[int] = []
            node = -1 if share else -1 - number
            for token in row:
                node = nodes.setdefault((node, token), len(tokens))
                if node == len(tokens):
                    tokens.append(token)
                    places.append(number * width + len(path))
                path.append(node)
            paths.append(path + [0] * (width - len(path)))
        filler = [0] * (-len(tokens) % _TOKEN_MULTIPLE)
        self.tokens = torch.tensor([tokens + filler], device=device)
        self.places = torch.tensor(places + filler, device=device)
        self.positions = (self.places % width)[None]
        #: The node at each place of the padded batch.
        self.paths = torch.tensor(paths, device=device)
        self._biases: dict[tuple[Any, int], list[Any]] = {}

    @cached_property
    def blocks(self) -> _Blocks:
        width = self.paths.shape[1]
        keys, allowed = [], []
        for places in self.places.split(_BLOCK_TOKENS):
            sees = torch.zeros(len(places), len(self.places), dtype=torch.bool)
            # Places after a node's own are sent to its row's first node, which it sees anyway.
            paths = self.paths[places // width]
            sees.scatter_(1, paths.where(torch.arange(width) <= (places % width)[:, None], paths[:, :1]), True)
            seen = sees.any(0).nonzero()[:, 0]
            filler = (0, -len(seen) % _KEY_MULTIPLE)
            keys.append(functional.pad(seen, filler))
            allowed.append(functional.pad(sees[:, seen], filler))
        return _Blocks(torch.cat(keys), [len(each) for each in keys], allowed)

    def biases(self, dtype: Any, groups: int) -> list[Any]:
        """What is added to each block's scores. All layers use the same."""
        if (dtype, groups) not in self._biases:
            self._biases[dtype, groups] = [
                torch.where(allowed, 0.0, -torch.inf).to(dtype).repeat_interleave(groups, dim=0)
                for allowed in self.blocks.allowed
            ]
        return self._biases[dtype, groups]


def unwrapped(model: Any) -> Any:
    """Inside peft's wrapper, if it has one. Its layers keep their adapters."""
    return model.get_base_model() if hasattr(model, "get_base_model") else model


def remove_padding(decoder: Any, *, share_prefixes: bool, in_blocks: bool) -> None:
    """Change a decoder in place. It still takes and gives padded batches; generating goes the usual way.

    Dropout needs `share_prefixes` off, or rows would share its noise. `in_blocks` picks the attention for processors.
    """
    padded_forward, usual = decoder.forward, decoder.config._attn_implementation
    usual_attention = AttentionInterface().get_interface(usual, None)

    def attention(module: Any, query: Any, key: Any, value: Any, mask: Any, **options: Any) -> tuple[Any, Any]:
        if (tree := options.get("prefix_tree")) is None:
            return usual_attention(module, query, key, value, mask, **options)  # type: ignore[no-any-return]
        return attend(tree, query, key, value, options["scaling"], options.get("dropout", 0.0), in_blocks), None

    def forward(input_ids: Any = None, attention_mask: Any = None, **options: Any) -> Any:
        if not _is_plain_batch(input_ids, attention_mask, options):
            return padded_forward(input_ids=input_ids, attention_mask=attention_mask, **options)
        lengths = attention_mask.sum(1).tolist()
        rows = [row[:length] for row, length in zip(input_ids.tolist(), lengths, strict=True)]
        tree = PrefixTree(rows, input_ids.shape[1], input_ids.device, share=share_prefixes)
        # A mask with four dimensions is passed on as it is, so that none is built.
        changes = {"position_ids": tree.positions, "prefix_tree": tree, "attention_mask": torch.empty(1, 1, 0, 0)}
        output = padded_forward(input_ids=tree.tokens, **options | changes | {"output_hidden_states": False})
        output.last_hidden_state = functional.embedding(tree.paths, output.last_hidden_state[0])
        if options.get("output_hidden_states"):  # value heads ask for all, and read the last
            output.hidden_states = (output.last_hidden_state,)
        return output

    decoder.forward = forward
    _use_attention(decoder.config, f"{_ATTENTION}_{id(decoder)}", attention)


def attend(tree: PrefixTree, query: Any, key: Any, value: Any, scaling: float, dropout: float, in_blocks: bool) -> Any:
    # Rotating the positions can leave queries and keys in a wider type than the values.
    query, key, value = (each[0].to(value.dtype) for each in (query, key, value))
    way = _attend_in_blocks if in_blocks and tree.paths.shape[1] <= WIDEST_IN_BLOCKS else _attend_by_rows
    return way(tree, query, key, value, scaling, dropout)[None]


def _use_attention(config: Any, name: str, attention: Any) -> None:
    AttentionMaskInterface.register(name, AttentionMaskInterface()[config._attn_implementation])
    AttentionInterface.register(name, attention)
    config._attn_implementation = name


def _is_plain_batch(input_ids: Any, attention_mask: Any, options: dict[str, Any]) -> bool:
    if input_ids is None or attention_mask is None or attention_mask.dim() != 2 or options.get("use_cache"):
        return False
    if any(options.get(name) is not None for name in ("past_key_values", "position_ids", "inputs_embeds")):
        return False
    padded_on_the_right = (attention_mask[:, :-1] >= attention_mask[:, 1:]).all()
    return bool(padded_on_the_right and (attention_mask[:, 0] == 1).all())


def _attend_in_blocks(tree: PrefixTree, query: Any, key: Any, value: Any, scaling: float, dropout: float) -> Any:
    """Plain matrix products, which a processor runs several times as fast as torch's fused attention.

    Like `_attend_by_rows`, it takes (heads, nodes, size) and gives (nodes, heads, size).
    """
    blocks, (heads, nodes, size), groups = tree.blocks, key.shape, len(query) // len(key)
    queries = query.view(heads, groups, nodes, size).transpose(1, 2).reshape(heads, nodes * groups, size)
    keys, values = (each.transpose(0, 1).index_select(0, blocks.keys).split(blocks.key_counts) for each in (key, value))
    parts = []
    for bias, own, block_keys, block_values in zip(
        tree.biases(query.dtype, groups), queries.split(_BLOCK_TOKENS * groups, dim=1), keys, values, strict=True
    ):
        weights = torch.baddbmm(bias, own, block_keys.permute(1, 2, 0), alpha=scaling).softmax(-1)
        parts.append(torch.bmm(functional.dropout(weights, dropout), block_values.transpose(0, 1)))
    return torch.cat(parts, dim=1).view(heads, nodes, groups, size).transpose(0, 1).reshape(nodes, -1, size)


def _attend_by_rows(tree: PrefixTree, query: Any, key: Any, value: Any, scaling: float, dropout: float) -> Any:
    """One call of the fused kernel, on rows that are padded for it alone."""
    query, key, value = (each.transpose(0, 1)[tree.paths].transpose(1, 2) for each in (query, key, value))
    # Not `enable_gqa`, which older cards can only do without a fused kernel.
    key, value = (each.repeat_interleave(query.shape[1] // each.shape[1], dim=1) for each in (key, value))
    output = functional.scaled_dot_product_attention(
        query, key, value, is_causal=True, scale=scaling, dropout_p=dropout
    )
    return output.transpose(1, 2).flatten(0, 1).index_select(0, tree.places)
