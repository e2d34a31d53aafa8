"""Loads, merges and measures models for an export, on the processor, holding about one copy at a time."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from transformers import AutoModelForCausalLM, BitsAndBytesConfig

from .agreement import Agreement
from .errors import JobError
from .output import sentence

_NARROW = (torch.bfloat16, torch.float16)
#: LLaMA-Factory's, when it makes room for new tokens.
_VOCABULARY_MULTIPLE = 64


@dataclass(frozen=True)
class Original:
    """A base and its adapter, as they were trained."""

    base: Path
    adapter: Path | None
    is_4bit: bool
    vocabulary: int
    trust_remote_code: bool

    def logits(self, samples: Sequence[list[int]]) -> tuple[Any, Any | None]:
        """Its own, and those of the base without the adapter."""
        model = self._load_4bit() if self.is_4bit else self._load("auto")
        if self.adapter is None:
            return _logits(_computing_in_float32(model), samples), None
        model = _computing_in_float32(self._with_adapter(model))
        tuned = _logits(model, samples)
        with model.disable_adapter():
            return tuned, _logits(model, samples)

    def merged(self, dtype: str) -> Any:
        model = self._load(getattr(torch, dtype))
        if self.adapter is None:
            return model
        if self.is_4bit:
            self._round_to_4bit(model)
        # An adapter may change only one of two tied layers.
        head = model.get_output_embeddings()
        if is_tied := head.weight is model.get_input_embeddings().weight:
            head.weight = torch.nn.Parameter(head.weight.detach().clone())
        model = self._with_adapter(model).merge_and_unload()
        head, embeddings = model.get_output_embeddings(), model.get_input_embeddings()
        if is_tied and torch.equal(head.weight, embeddings.weight):
            head.weight = embeddings.weight
        elif is_tied:
            model.config.tie_word_embeddings = model.config.get_text_config().tie_word_embeddings = False
        return model

    def _round_to_4bit(self, model: Any) -> None:
        """QLoRA's adapter has learned to make up for these very errors, and answers differently without them."""
        from bitsandbytes.functional import dequantize_4bit
        from bitsandbytes.nn import Linear4bit

        for name, layer in self._load_4bit().named_modules():
            if isinstance(layer, Linear4bit):
                values, target = dequantize_4bit(layer.weight.data, layer.weight.quant_state), model.get_submodule(name)
                # GPT-2's layers hold their weights transposed.
                target.weight.data = (values if isinstance(target, torch.nn.Linear) else values.T).to(
                    target.weight.dtype
                )

    def _load_4bit(self) -> Any:
        # LLaMA-Factory's settings.
        four_bit = BitsAndBytesConfig(
            load_in_4bit=True,
            bnb_4bit_quant_type="nf4",
            bnb_4bit_use_double_quant=True,
            bnb_4bit_compute_dtype=torch.float32,
        )
        model = self._load(torch.float32, quantization_config=four_bit)
        for layer in model.modules():
            # That kernel computes in bfloat16, whose noise would hide what is being measured.
            if hasattr(layer, "support_avx512bf16_for_cpu"):
                layer.support_avx512bf16_for_cpu = False
        return model

    def _load(self, dtype: Any, **options: Any) -> Any:
        try:
            model, found = AutoModelForCausalLM.from_pretrained(
                self.base,
                dtype=dtype,
                device_map="cpu",
                trust_remote_code=self.trust_remote_code,
                output_loading_info=True,
                **options,
            )
        except (ValueError, OSError, RuntimeError) as error:
            needs_code = "trust_remote_code" in str(error)
            fix = "If you trust its code, set `trust_remote_code: true`" if needs_code else "Check its files"
            raise JobError(f"The model cannot be loaded: {sentence(error)[:300]}. {fix}.") from error
        if missing := sorted(found["missing_keys"]):
            raise JobError(f"The model's files lack weights, such as {missing[0]}. Use a whole model.")
        if self.adapter and self.vocabulary > len(model.get_input_embeddings().weight):
            model.resize_token_embeddings(self.vocabulary, _VOCABULARY_MULTIPLE, mean_resizing=False)
        return model.eval()

    def _with_adapter(self, model: Any) -> Any:
        try:
            with warnings.catch_warnings():
                # Those layers would stay untrained on both sides of the check, which then could not tell.
                warnings.filterwarnings("error", ".*Found missing adapter keys")
                return PeftModel.from_pretrained(model, str(self.adapter), torch_device="cpu").eval()
        except (RuntimeError, ValueError, UserWarning) as error:
            problem = f"The adapter does not fit this base ({sentence(error)[:200]})"
            raise JobError(f"{problem}. Use the model that it was trained on.", "base") from error


def agreement(dtype: str, exported: Any, tuned: Any, bare: Any | None) -> Agreement:
    return Agreement(
        dtype=dtype,
        error=_spread(exported - tuned),
        adapter_effect=None if bare is None else _spread(bare - tuned),
        spread=_spread(tuned),
        same_token_share=(exported.argmax(-1) == tuned.argmax(-1)).float().mean().item(),
        positions=len(tuned),
    )


def _spread(logits: Any) -> float:
    return float(logits.var(-1, correction=0).mean().sqrt())


def _logits(model: Any, samples: Sequence[list[int]]) -> Any:
    width = max(map(len, samples))
    ids = torch.tensor([sample + [0] * (width - len(sample)) for sample in samples])
    mask = torch.arange(width) < torch.tensor([[len(sample)] for sample in samples])
    with torch.no_grad():
        return model(input_ids=ids, attention_mask=mask.long(), use_cache=False).logits[mask].float()


def _computing_in_float32(model: Any) -> Any:
    """So that only the weights can differ. A block is widened only while it runs, which halves the memory."""
    blocks = [block for each in model.modules() if isinstance(each, torch.nn.ModuleList) for block in each]
    in_blocks = {id(weight) for block in blocks for weight in block.parameters()}
    _cast([(weight, torch.float32) for weight, _ in _narrow_weights(model) if id(weight) not in in_blocks])
    for block in blocks:
        narrow = _narrow_weights(block)
        wide = [(weight, torch.float32) for weight, _ in narrow]
        block.register_forward_pre_hook(lambda *_, types=wide: _cast(types))
        block.register_forward_hook(lambda *_, types=narrow: _cast(types))
    return model


def _narrow_weights(module: Any) -> list[tuple[Any, Any]]:
    return [(weight, weight.dtype) for weight in module.parameters() if weight.dtype in _NARROW]


def _cast(types: Sequence[tuple[Any, Any]]) -> None:
    for weight, dtype in types:
        weight.data = weight.data.to(dtype)
