"""Gives a resumed training the rows and the random numbers that it would have had.

The Trainer restores the generators only after it has shuffled and fetched anew, and some of its releases shuffle a
resumed epoch as if it were the first.
"""

from __future__ import annotations

import os
import random
from collections.abc import Callable, Mapping
from typing import Any

import numpy
import torch

Generators = Any


def capture(*, gpu: bool = False) -> Generators:
    on_gpu = torch.cuda.get_rng_state() if gpu and torch.cuda.is_initialized() else None
    return random.getstate(), numpy.random.get_state(), torch.get_rng_state(), on_gpu


def restore(generators: Generators) -> None:
    of_python, of_numpy, on_cpu, on_gpu = generators
    random.setstate(of_python)
    numpy.random.set_state(of_numpy)
    torch.set_rng_state(on_cpu)
    if on_gpu is not None:
        torch.cuda.set_rng_state(on_gpu)


class DataOrder:
    """It only watches a training that is not resumed."""

    def __init__(self, record: Mapping[str, Any]) -> None:
        #: When the epoch began, and when the last batch was fetched. The loader is one batch ahead of the steps.
        self._at_epoch = self._at_resumed_epoch = _from_json(record.get("random_at_epoch"))
        self._at_fetch = _from_json(record.get("random_at_fetch"))
        self._at_step: Generators = None
        self._is_skipping = False
        self._dataset: object = None
        self._pid = os.getpid()
        #: Set while something other than the training may be fetching rows.
        self.is_paused = False

    def record(self) -> dict[str, Any]:
        return {"random_at_epoch": _as_json(self._at_epoch), "random_at_fetch": _as_json(self._at_fetch)}

    def note_training(self, loader: Any) -> None:
        self._at_step = capture(gpu=True)
        self._dataset = loader.dataset if type(loader).__name__ == "DataLoaderShard" else None

    def note_epoch(self) -> None:
        self._at_epoch = capture()

    def skip(self, usual: Callable[..., Any], epoch: int, loader: Any, *arguments: Any) -> Any:
        rest = usual(loader, *arguments)
        for each in (loader, rest):
            if hasattr(each, "set_epoch") and not isinstance(each.dataset, torch.utils.data.IterableDataset):
                each.set_epoch(epoch)
        self._is_skipping = True
        if self._at_resumed_epoch is not None:
            self._at_epoch = self._at_resumed_epoch
            restore(self._at_epoch)
        return rest

    def fetch(self, usual: Callable[..., Any], fetcher: Any, indices: Any) -> Any:
        if self.is_paused or fetcher.dataset is not self._dataset or os.getpid() != self._pid:
            return usual(fetcher, indices)
        if not self._is_skipping or self._at_fetch is None:
            self._at_fetch = capture()
            return usual(fetcher, indices)
        restore(self._at_fetch)
        batch = usual(fetcher, indices)
        self.end_skipping()
        return batch

    def end_skipping(self) -> None:
        if self._is_skipping:
            self._is_skipping = False
            restore(self._at_step)


def _as_json(generators: Generators) -> list[Any] | None:
    if generators is None:
        return None
    of_python, (name, keys, *rest), on_cpu, _ = generators
    return [of_python, [name, list(map(int, keys)), *rest], bytes(on_cpu.tolist()).hex()]


def _from_json(stored: list[Any] | None) -> Generators:
    if stored is None:
        return None
    (version, words, gauss), of_numpy, on_cpu = stored
    state = torch.tensor(list(bytes.fromhex(on_cpu)), dtype=torch.uint8, device="cpu")
    return (version, tuple(words), gauss), tuple(of_numpy), state, None
