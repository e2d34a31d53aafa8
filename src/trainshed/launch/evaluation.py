"""`kind: evaluation` -> Launch."""

from typing import Any

from trainshed.engine.judge_records import JUDGMENTS_FILE
from trainshed.launch.engine import common_config, launch_engine, path_for, source_for, weights_of
from trainshed.launch.model import Launch, LaunchContext
from trainshed.spec.evaluation import UPLOADED_FIELDS, EvaluationSpec
from trainshed.spec.judge import JudgeChoice
from trainshed.spec.scoring import EvaluationSettings


def launch_evaluation(spec: EvaluationSpec, context: LaunchContext) -> Launch:
    tuned, dataset = context.inputs.tuned, context.inputs.dataset
    baseline = weights_of(context, spec.baseline) if spec.baseline else tuned.start if tuned else None
    model = weights_of(context, spec.model) if spec.model else tuned.result if tuned else None
    config = common_config(spec, context) | {
        "model": model and source_for(context, model),
        "baseline": baseline and source_for(context, baseline),
        "baseline_is_start": tuned is not None and spec.baseline is None,
        "quantization_bit": model and model.quantization_bit,
        "dataset_file": path_for(context, tuned.lineage[0].held_out_rows if tuned and not dataset else dataset),
        "trained_files": [path_for(context, folder.trained_rows) for folder in tuned.lineage] if tuned else [],
        **{f"{field}_file": path_for(context, context.inputs.predictions.get(field)) for field in UPLOADED_FIELDS},
        **scoring_config(spec),
        "judge": spec.judge and _judge_config(spec.judge, context),
    }
    return launch_engine(spec, context, "evaluate", config)


def _judge_config(judge: JudgeChoice, context: LaunchContext) -> dict[str, Any]:
    return judge.model_dump(include={"template", "scale"}) | {
        "name": judge.model,
        "source": None if judge.is_registered else source_for(context, weights_of(context, judge.model)),
        "judgments_file": path_for(context, context.folder.generated(context.attempt) / JUDGMENTS_FILE),
    }


def scoring_config(settings: EvaluationSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=set(EvaluationSettings.model_fields) - {"dataset"})
