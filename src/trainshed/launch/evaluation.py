"""`kind: evaluation` -> Launch."""

from trainshed.launch.engine import launch_engine
from trainshed.launch.model import Launch, LaunchContext
from trainshed.spec.tuning import EvaluationSpec


def launch_evaluation(spec: EvaluationSpec, context: LaunchContext) -> Launch:
    tuned, dataset = context.inputs.tuned, context.inputs.dataset
    baseline = spec.baseline or (tuned.base if tuned else None)
    config = {
        "model": {
            "base": tuned.base if tuned else spec.model,
            "adapter": str(tuned.folder.adapter) if tuned else None,
        },
        "baseline": {"base": baseline, "adapter": None} if baseline else None,
        "dataset_file": str(tuned.folder.held_out_rows if tuned and not dataset else dataset),
        "trained_file": str(tuned.folder.trained_rows) if tuned else None,
        "metrics": spec.metrics,
        "lowercase": spec.lowercase,
        "max_samples": spec.max_samples,
    }
    return launch_engine(spec, context, "evaluate", config)
