"""`kind: evaluation` -> Launch."""

from trainshed.launch.engine import common_config, launch_engine, path_for, source_for, weights_of
from trainshed.launch.model import Launch, LaunchContext
from trainshed.spec.evaluation import EvaluationSpec


def launch_evaluation(spec: EvaluationSpec, context: LaunchContext) -> Launch:
    tuned, dataset = context.inputs.tuned, context.inputs.dataset
    baseline = weights_of(context, spec.baseline) if spec.baseline else tuned.start if tuned else None
    model = tuned.result if tuned else weights_of(context, spec.model or "")
    config = common_config(spec, context) | {
        "model": source_for(context, model),
        "baseline": baseline and source_for(context, baseline),
        "baseline_is_start": tuned is not None and spec.baseline is None,
        "quantization_bit": model.quantization_bit,
        "dataset_file": path_for(context, tuned.lineage[0].held_out_rows if tuned and not dataset else dataset),
        "trained_files": [path_for(context, folder.trained_rows) for folder in tuned.lineage] if tuned else [],
        "include_trained_rows": spec.include_trained_rows,
        "mode": spec.mode,
        "metrics": spec.metrics,
        "lowercase": spec.lowercase,
        "max_samples": spec.max_samples,
    }
    return launch_engine(spec, context, "evaluate", config)
