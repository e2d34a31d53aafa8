"""What a fine-tune's `preset` stands for."""

from typing import Any

from trainshed.spec.tuning import FinetuneSpec

_COMMON = {"batch_size": 8, "val_size": 0.1}
_PRESETS: dict[str, dict[str, float]] = {
    "fast": {**_COMMON, "epochs": 1, "cutoff_len": 512},
    "standard": {**_COMMON, "epochs": 3, "cutoff_len": 1024},
    "quality": {**_COMMON, "epochs": 5, "cutoff_len": 2048},
}
#: By stage: for an adapter, and for all weights.
_LEARNING_RATES = {"sft": (2e-4, 2e-5), "dpo": (2e-5, 1e-6), "kto": (2e-5, 1e-6), "rm": (1e-4,), "ppo": (1e-5,)}


def finetune_parameters(spec: FinetuneSpec) -> dict[str, Any]:
    learning_rate = _LEARNING_RATES[spec.stage][spec.method == "full"]
    parameters = (
        _PRESETS[spec.preset] | {"learning_rate": learning_rate} | spec.parameters.model_dump(exclude_none=True)
    )
    return parameters | {"lora_rank": spec.lora_rank, "lora_alpha": spec.lora_alpha}
