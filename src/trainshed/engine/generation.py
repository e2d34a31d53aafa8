"""A model that is evaluated: how it is loaded, and how samples are put to it."""

import gc
import math
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, GenerationConfig

from .batching import Request
from .chat_format import ChatFormat, Exchange, read_format_settings
from .decoding import Finished, decode
from .errors import JobError
from .hardware import Hardware
from .likelihood import read_answers
from .model_shape import UNPADDED_TYPES
from .model_source import Source
from .output import sentence
from .packed_linear import pack_linear_layers
from .records import Row
from .scoring import Answer, Reading

_MOST_CPU_CACHE_BYTES = 4 * 2**30


class Candidate:
    """Making one checks that the model can be had. Its weights are loaded when they are first needed."""

    def __init__(
        self, source: Source, bits: int | None, tuned: "Candidate | None" = None, *, is_reward: bool = False
    ) -> None:
        """The model that `tuned` started from is prompted as `tuned` is. `bits` quantizes the base, as QLoRA did."""
        self._folder, self._source = source.fetch(weights=False)
        self.base, self.adapter, self._bits, self._is_reward = source.base, source.adapter, bits, is_reward
        self.name = f"{self.base} with its adapter" if self.adapter else self.base
        #: All that decides what it makes of given tokens.
        self.identity = [self.base, self._source.revision, str(self.adapter), bits, is_reward]
        self.chat: ChatFormat = tuned.chat if tuned else self._load_chat_format()
        with self._loading():
            config = AutoConfig.from_pretrained(self._folder, trust_remote_code=source.trust_remote_code)
        self.context_tokens: int = getattr(config.get_text_config(), "max_position_embeddings", None) or sys.maxsize
        self._model: Any = None

    def exchange(self, row: Row) -> Exchange:
        """The prompt, and the answer with the tokens that close it in training."""
        prompt, answer = self.chat.last_exchange(row)
        return prompt, answer + [self.chat.tokenizer.eos_token_id] * self.chat.template.efficient_eos

    def fetch_weights(self) -> None:
        self._source.fetch(weights=True)

    def generate(self, requests: Sequence[Request], hardware: Hardware) -> Iterator[list[tuple[int, Answer]]]:
        """Yields answers as they end, each with its request's index."""
        model = self._prepared(hardware)
        for finished in decode(model, requests, self.chat.stop_token_ids, cache_bytes(hardware)):
            yield as_answers(self.chat, finished)

    def read(self, exchanges: Sequence[Exchange], hardware: Hardware) -> Iterator[list[tuple[int, Reading]]]:
        return read_answers(self._prepared(hardware), exchanges, self._load_head() if self._is_reward else None)

    def load(self, hardware: Hardware) -> Any:
        """Its adapter is not merged."""
        # In 16 bits, rounding makes many answers depend on what they are batched with.
        dtype = torch.float32 if hardware.device == "cpu" else getattr(torch, hardware.number_type)
        model = self._load_base(dtype, hardware.device)
        self.chat.add_stop_tokens(model.generation_config.eos_token_id)
        # A model's own settings may sample or penalize repeats, and would fill in whatever a call leaves unset.
        model.generation_config = GenerationConfig(
            do_sample=False,
            eos_token_id=sorted(self.chat.stop_token_ids),
            pad_token_id=self.chat.tokenizer.pad_token_id,
        )
        return (self._add_adapter(model) if self.adapter else model).eval()

    def unload(self) -> None:
        if self._model is not None:
            self._model = None
            gc.collect()
            torch.cuda.empty_cache()

    def _load_chat_format(self) -> ChatFormat:
        has_own_tokenizer = self.adapter is not None and (self.adapter / "tokenizer_config.json").exists()
        place = self.adapter if has_own_tokenizer else self._folder
        with self._loading():
            tokenizer = AutoTokenizer.from_pretrained(place, trust_remote_code=self._source.trust_remote_code)
        return ChatFormat(self.base, tokenizer, read_format_settings(self.adapter or self._folder))

    @contextmanager
    def _loading(self) -> Iterator[None]:
        try:
            yield
        except (ValueError, OSError) as error:
            needs_code = "trust_remote_code" in str(error)
            problem = "it runs code from its repository" if needs_code else sentence(error)[:300]
            fix = "If you trust that, set `trust_remote_code: true`" if needs_code else "Choose another model"
            raise JobError(f"'{self.base}' cannot be loaded: {problem}. {fix}.") from error

    def _prepared(self, hardware: Hardware) -> Any:
        """Loaded once, and made as fast as it can be without changing what it computes."""
        if self._model is None:
            model = self.load(hardware)
            # In fewer bits, rounding the merged sum would lose part of what was learned.
            is_exact = hardware.device == "cpu" and not getattr(model, "is_quantized", False)
            # Merging into a weight that the embeddings and the output layer share would change both.
            ends = (model.get_input_embeddings(), model.get_output_embeddings())
            if is_exact and not any(hasattr(end, "base_layer") for end in ends):
                model = model.merge_and_unload() if self.adapter else model
                if model.config.model_type in UNPADDED_TYPES:
                    pack_linear_layers(model)
            self._model = model
        return self._model

    def _load_base(self, dtype: Any, device: str) -> Any:
        options = {"dtype": dtype, "device_map": device, "trust_remote_code": self._source.trust_remote_code}
        if self._bits:
            # LLaMA-Factory's settings.
            four_bit = {
                "bnb_4bit_quant_type": "nf4",
                "bnb_4bit_use_double_quant": True,
                "bnb_4bit_compute_dtype": dtype,
            }
            options["quantization_config"] = BitsAndBytesConfig(**{f"load_in_{self._bits}bit": True}, **four_bit)
        folder, _ = self._source.fetch(weights=True)
        with self._loading():
            return AutoModelForCausalLM.from_pretrained(folder, **options)

    def _add_adapter(self, model: Any) -> Any:
        from peft import PeftModel

        try:
            return PeftModel.from_pretrained(model, str(self.adapter))
        except torch.OutOfMemoryError:
            raise
        except (RuntimeError, ValueError) as error:
            raise JobError(
                f"The adapter in {self.adapter} does not fit '{self.base}' ({str(error)[:200]}). "
                "Use the model that it was trained on."
            ) from error

    def _load_head(self) -> Any:
        from safetensors.torch import load_file

        with self._loading():
            weights = load_file((self.adapter or self._folder) / "value_head.safetensors")
        weight, bias = (weights[f"v_head.summary.{name}"].float() for name in ("weight", "bias"))
        return partial(torch.nn.functional.linear, weight=weight, bias=bias)


def as_answers(chat: ChatFormat, finished: Finished) -> list[tuple[int, Answer]]:
    return [
        (request.index, Answer(chat.answer_text(ids), "finished" if ids[-1] in chat.stop_token_ids else "cut_off"))
        for request, ids in finished
    ]


def room_to_match(reference_tokens: int) -> int:
    """With room for white space, for another tokenization of the same text, and for the stop token."""
    return math.ceil(1.25 * reference_tokens) + 8


def cache_bytes(hardware: Hardware) -> int:
    """What keys and values may take beside the model. Activations and a growing cache's copy need the rest."""
    if hardware.device == "cuda":
        unused = torch.cuda.mem_get_info()[0] + torch.cuda.memory_reserved() - torch.cuda.memory_allocated()
        return int(min(unused, (hardware.memory_bytes or sys.maxsize) - torch.cuda.memory_allocated()) // 2)
    import psutil

    left = (hardware.memory_bytes or sys.maxsize) - psutil.Process().memory_info().rss
    return min(min(left, psutil.virtual_memory().available) // 3, _MOST_CPU_CACHE_BYTES)
