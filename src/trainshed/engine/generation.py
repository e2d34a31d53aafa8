"""Loads a model, with or without an adapter, and has it answer rows greedily."""

import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, AutoTokenizer, GenerationConfig

from .batching import Request, batches_by_length, make_request
from .chat_format import ChatFormat, read_format_settings
from .errors import JobError
from .hardware import Hardware
from .model_source import check_model, explained_download
from .records import Row
from .report import Answer


class Candidate:
    """A model to evaluate. Making one checks that it can be had; its weights are held only while it answers."""

    def __init__(self, source: Mapping[str, Any], tuned: "Candidate | None" = None) -> None:
        """`source` has `base` and `adapter`. A plain base is prompted as `tuned` is, if that was tuned from it."""
        self.base: str = source["base"]
        self.adapter = Path(source["adapter"]).absolute() if source.get("adapter") else None
        check_model(self.base)
        if self.adapter and not (self.adapter / "adapter_config.json").is_file():
            raise JobError(f"There is no adapter in {self.adapter}. Evaluate a fine-tune that has succeeded.")
        shares_format = tuned is not None and self.adapter is None and tuned.base == self.base
        self.chat: ChatFormat = tuned.chat if tuned and shares_format else self._load_chat_format()

    def answer(self, rows: Sequence[Row], hardware: Hardware, on_answered: Callable[[int], None]) -> list[Answer]:
        """Answer every row, in order. `on_answered` is told how many more are done."""
        exchanges = [self.chat.last_exchange(row) for row in rows]
        answers = [Answer("", self.chat.reference(row), "too_long") for row in rows]
        model = self._load_model(hardware)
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
                    answers[request.index].reference,
                    "cut_off" if self.chat.stop_token_ids.isdisjoint(kept) else "finished",
                )
            on_answered(len(batch))
        return answers

    def _load_chat_format(self) -> ChatFormat:
        has_own_tokenizer = self.adapter is not None and (self.adapter / "tokenizer_config.json").exists()
        with explained_download(self.base):
            tokenizer = AutoTokenizer.from_pretrained(self.adapter if has_own_tokenizer else self.base)
        return ChatFormat(self.base, tokenizer, read_format_settings(self.adapter) if self.adapter else {})

    def _load_model(self, hardware: Hardware) -> Any:
        # Generating multiplies thin matrices, where a processor's bfloat16 instructions gain nothing.
        dtype = torch.float32 if hardware.device == "cpu" else getattr(torch, hardware.number_type)
        with explained_download(self.base):
            model = AutoModelForCausalLM.from_pretrained(self.base, dtype=dtype, device_map=hardware.device)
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
