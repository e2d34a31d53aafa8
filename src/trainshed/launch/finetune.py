"""`kind: finetune` -> Launch."""

from trainshed.launch.engine import launch_engine
from trainshed.launch.model import Launch, LaunchContext
from trainshed.spec.tuning import FinetuneSpec

_COMMON = {"learning_rate": 2e-4, "batch_size": 8, "gradient_accumulation_steps": 1, "val_size": 0.1}
_PRESETS: dict[str, dict[str, float]] = {
    "fast": {**_COMMON, "epochs": 1, "lora_rank": 8, "cutoff_len": 512},
    "standard": {**_COMMON, "epochs": 3, "lora_rank": 16, "cutoff_len": 1024},
    "quality": {**_COMMON, "epochs": 5, "lora_rank": 32, "cutoff_len": 2048},
}


def launch_finetune(spec: FinetuneSpec, context: LaunchContext) -> Launch:
    parameters = _PRESETS[spec.preset] | spec.parameters.model_dump(exclude_none=True)
    parameters.setdefault("lora_alpha", 2 * parameters["lora_rank"])
    config = {
        "model": spec.model,
        "dataset_file": str(context.inputs.dataset),
        "stage": spec.stage,
        "method": spec.method,
        "parameters": parameters,
        "overrides": spec.overrides,
        "hold_out_test": spec.holds_out_test_rows,
    }
    return launch_engine(spec, context, "finetune", config)
