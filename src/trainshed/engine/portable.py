"""Rewrites what transformers 5 saves, so that transformers 4 reads the same model from it."""

import json
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from .output_folder import write_json

_NOT_CARRIED = ("_name_or_path", "name_or_path", "is_local", "local_files_only", "backend", "tokenizer_file")


def portable_config(config: Mapping[str, Any]) -> dict[str, Any]:
    """transformers 4 does not know `rope_parameters`, and would use its default base frequency without a word."""
    result = {name: portable_config(v) if name == "text_config" and v else v for name, v in config.items()}
    result.pop("_name_or_path", None)
    if dtype := result.get("dtype"):
        result["torch_dtype"] = dtype
    # One set for each type of layer has no older form that holds for every architecture.
    if isinstance(rope := result.get("rope_parameters"), dict) and "rope_theta" in rope:
        rope = dict(result.pop("rope_parameters"))
        result |= {name: rope.pop(name) for name in ("rope_theta", "partial_rotary_factor") if name in rope}
        result["rope_scaling"] = None if rope.get("rope_type", "default") == "default" else rope
    return result


def portable_tokenizer_config(
    config: Mapping[str, Any], chat_template: str | None, *, is_whole: bool
) -> dict[str, Any]:
    """`is_whole` says that tokenizer.json describes the tokenizer fully, so that no class need rebuild it."""
    result = {name: value for name, value in config.items() if name not in _NOT_CARRIED}
    if isinstance(result.get("extra_special_tokens"), list):
        result["additional_special_tokens"] = result.pop("extra_special_tokens")
    if is_whole and "auto_map" not in result:
        # That class would otherwise also return token types, which `generate` refuses.
        result |= {"tokenizer_class": "PreTrainedTokenizerFast", "model_input_names": ["input_ids", "attention_mask"]}
    # Training pads on the right, where it would come between a prompt and its answer.
    return result | {"padding_side": "left"} | ({"chat_template": chat_template} if chat_template else {})


def rewrite(path: Path, change: Callable[[dict[str, Any]], dict[str, Any]]) -> None:
    write_json(path, change(json.loads(path.read_bytes()) if path.exists() else {}))
