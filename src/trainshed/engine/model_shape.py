"""What a model's `config.json` says about its size and kind. No I/O."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from .errors import JobError

#: Plain decoders, in which only attention mixes tokens. Each is tested against its padded self.
UNPADDED_TYPES = ("llama", "mistral", "qwen2", "qwen3", "gemma", "phi3", "granite", "olmo2", "smollm3")
_GENERATING = ("ForCausalLM", "LMHeadModel", "ForConditionalGeneration")


@dataclass(frozen=True)
class ModelShape:
    model_type: str
    layers: int
    hidden: int
    inner: int
    heads: int
    query_size: int
    key_size: int
    vocabulary: int
    tied: bool
    experts: int
    context_tokens: int | None
    window_tokens: int | None
    #: Of each weight, as the model is stored.
    stored_bytes: int
    is_quantized: bool

    @property
    def linear_parameters(self) -> int:
        return self.layers * self.hidden * (2 * self.query_size + 2 * self.key_size + 3 * self.inner * self.experts)

    @property
    def parameters(self) -> int:
        return self.linear_parameters + self.vocabulary * self.hidden * (1 if self.tied else 2)

    @property
    def is_familiar(self) -> bool:
        """Whether the counts here can be relied on."""
        return self.model_type in UNPADDED_TYPES and not self.is_quantized

    def lora_parameters(self, rank: int) -> int:
        return self.layers * rank * (7 * self.hidden + 2 * self.query_size + 2 * self.key_size + 3 * self.inner)

    def can_go_unpadded(self, widest_row: int) -> bool:
        return self.model_type in UNPADDED_TYPES and widest_row <= (self.window_tokens or widest_row)


def check_model_kind(model: str, config: Mapping[str, Any]) -> None:
    classes = [str(name) for name in listed] if isinstance(listed := config.get("architectures"), list) else []
    generates = not classes or "auto_map" in config or any(name.endswith(_GENERATING) for name in classes)
    if config.get("is_encoder_decoder") or not generates:
        raise JobError(
            f"'{model}' is a {classes[0][:80] if classes else 'model with an encoder'}, and only models that continue "
            "text (decoders, such as Llama or Qwen) can be fine-tuned here. Choose one of those.",
            "model",
        )


def read_shape(config: Mapping[str, Any]) -> ModelShape | None:
    """None where the settings go by names that are not known here."""
    text = {**config, **nested} if isinstance(nested := config.get("text_config"), dict) else config

    def number(*names: str) -> int:
        return next((text[name] for name in names if type(text.get(name)) is int and 0 < text[name] < 2**31), 0)

    hidden, layers = number("hidden_size", "n_embd"), number("num_hidden_layers", "n_layer")
    heads, vocabulary = number("num_attention_heads", "n_head"), number("vocab_size")
    if not (hidden and layers and heads and vocabulary):
        return None
    head_size = number("head_dim") or hidden // heads
    return ModelShape(
        model_type=str(config.get("model_type")),
        layers=layers,
        hidden=hidden,
        inner=number("moe_intermediate_size", "intermediate_size") or 8 * hidden // 3,
        heads=heads,
        query_size=heads * head_size,
        key_size=(number("num_key_value_heads") or heads) * head_size,
        vocabulary=vocabulary,
        tied=bool(text.get("tie_word_embeddings", config.get("model_type") in ("gemma", "gpt2"))),
        experts=number("num_experts", "num_local_experts", "n_routed_experts") or 1,
        context_tokens=number("max_position_embeddings", "n_positions") or None,
        window_tokens=(text.get("use_sliding_window", True) and number("sliding_window")) or None,
        stored_bytes=2 if (text.get("dtype") or text.get("torch_dtype")) in ("bfloat16", "float16") else 4,
        is_quantized="quantization_config" in config,
    )
