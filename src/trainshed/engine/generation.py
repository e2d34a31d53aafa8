"""Loads a model, with or without an adapter, and has it answer rows greedily."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig, GenerationConfig

from .batching import Request, batches_by_length, make_request
from .chat_format import ChatFormat, read_format_settings
from .errors import JobError
from .hardware import Hardware
from .model_source import Source
from .output import sentence
from .scoring import Answer, Sample


class Candidate:
    """A model to evaluate. Making one checks that it can be had; its weights are held only while it answers."""

    def __init__(self, source: Source, bits: int | None, tuned: "Candidate | None" = None) -> None:
        """The model that `tuned` started from is prompted as `tuned` is. `bits` quantizes the base, as QLoRA did."""
        self._folder, self._source = source.fetch(weights=False)
        self.base, self.adapter, self._bits = source.base, source.adapter, bits
        self.chat: ChatFormat = tuned.chat if tuned else self._load_chat_format()

    def answer(self, samples: Sequence[Sample], hardware: Hardware, on_answered: Callable[[int], None]) -> list[Answer]:
        """Answer every row, in order. `on_answered` is told how many more are done."""
        rows = [sample.rows[0].with_right_answer() or sample.rows[0].dialogues("ppo")[0] for sample in samples]
        exchanges = [self.chat.last_exchange(row) for row in rows]
        answers = [Answer("", "too_long")] * len(rows)
        model = self.load(hardware)
        context_tokens = getattr(model.config.get_text_config(), "max_position_embeddings", None) or sys.maxsize
        requests = [
            request
            for index, (prompt_ids, reference_ids) in enumerate(exchanges)
            if (request := make_request(index, prompt_ids, len(reference_ids), context_tokens))
        ]
        on_answered(len(rows) - len(requests))
        for batch in batches_by_length(requests, context_tokens):
            for request, token_ids in zip(batch, self._generate(model, batch), strict=True):
                # Each row keeps to its own limit, so that its result does not depend on its neighbours.
                kept = token_ids[: request.max_new_tokens]
                answers[request.index] = Answer(
                    self.chat.answer_text(kept),
                    "cut_off" if self.chat.stop_token_ids.isdisjoint(kept) else "finished",
                )
            on_answered(len(batch))
        return answers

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

    def load(self, hardware: Hardware) -> Any:
        # Generating multiplies thin matrices, where a processor's bfloat16 instructions gain nothing.
        dtype = torch.float32 if hardware.device == "cpu" else getattr(torch, hardware.number_type)
        options = {"dtype": dtype, "device_map": hardware.device, "trust_remote_code": self._source.trust_remote_code}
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
            model = AutoModelForCausalLM.from_pretrained(folder, **options)
        declared = model.generation_config.eos_token_id
        self.chat.stop_token_ids.update([declared] if isinstance(declared, int) else declared or [])
        # A model's own settings may sample or penalize repeats, and would fill in whatever a call leaves unset.
        model.generation_config = GenerationConfig(
            do_sample=False,
            eos_token_id=sorted(self.chat.stop_token_ids),
            pad_token_id=self.chat.tokenizer.pad_token_id,
        )
        if self.adapter is None:
            return model.eval()
        try:
            # Not merged: rounding the sum to 16 bits would lose part of what was learned.
            return PeftModel.from_pretrained(model, str(self.adapter)).eval()
        except (RuntimeError, ValueError) as error:
            raise JobError(
                f"The adapter in {self.adapter} does not fit '{self.base}' ({str(error)[:200]}). "
                "Use the model that it was trained on."
            ) from error

    def _generate(self, model: Any, batch: Sequence[Request]) -> list[list[int]]:
        prompts = {"input_ids": [request.prompt_ids for request in batch]}
        inputs = self.chat.tokenizer.pad(prompts, padding_side="left", return_tensors="pt").to(model.device)
        with torch.inference_mode():
            output = model.generate(**inputs, max_new_tokens=max(request.max_new_tokens for request in batch))
        new_tokens: list[list[int]] = output[:, inputs["input_ids"].shape[1] :].tolist()
        return new_tokens
