"""The files that the names in a job of the engine's stand for."""

from dataclasses import replace

from sqlalchemy.orm import Session

from trainshed.launch.model import Inputs, TunedModel, Weights
from trainshed.services.context import Context
from trainshed.services.datasets import records_file
from trainshed.services.evaluation_check import prediction_files
from trainshed.services.jobs import job_by_id
from trainshed.services.model_access import ModelUser
from trainshed.services.model_references import model_weights, named_models
from trainshed.spec.evaluation import EvaluationSpec
from trainshed.spec.export import ExportSpec
from trainshed.spec.inference import InferenceSpec
from trainshed.spec.parse import load_spec
from trainshed.spec.tuning import FinetuneSpec


def tuning_inputs(
    ctx: Context, session: Session, user: ModelUser, spec: FinetuneSpec | EvaluationSpec | InferenceSpec | ExportSpec
) -> Inputs:
    """For a spec whose references are pinned."""
    if isinstance(spec, InferenceSpec):
        tuned = tuned_model(ctx, session, user, spec.finetune_job, spec.checkpoint) if spec.finetune_job else None
        return Inputs(tuned=tuned, models=named_models(ctx, session, user, spec.model_references.values()))
    if isinstance(spec, ExportSpec):
        return Inputs(models=named_models(ctx, session, user, spec.model_references.values()))
    inputs = Inputs(
        dataset=records_file(ctx, session, user.tenant_id, spec.dataset) if spec.dataset else None,
        models=named_models(ctx, session, user, spec.model_references.values()),
    )
    if isinstance(spec, EvaluationSpec):
        tuned = tuned_model(ctx, session, user, spec.finetune_job) if spec.finetune_job else None
        return replace(inputs, tuned=tuned, predictions=prediction_files(ctx, user.tenant_id, spec))
    evaluated, reward_job = spec.evaluate.dataset if spec.evaluate else None, spec.reward_job
    return replace(
        inputs,
        evaluation_dataset=records_file(ctx, session, user.tenant_id, evaluated) if evaluated else None,
        tuned=_continued(ctx, session, user, spec),
        reward_model=tuned_model(ctx, session, user, reward_job) if reward_job else None,
    )


def tuned_model(ctx: Context, session: Session, user: ModelUser, job_id: str, step: int | None = None) -> TunedModel:
    """A fine-tune's result, or its checkpoint of that step."""
    spec, folder = load_spec(job_by_id(session, job_id).spec), ctx.folder(job_id)
    if not isinstance(spec, FinetuneSpec):
        raise TypeError(f"{job_id} is not a fine-tune")
    if earlier := _continued(ctx, session, user, spec):
        start = earlier.result
    else:
        start = replace(model_weights(ctx, session, user, spec.model or ""), record=folder.run_record)
    if spec.method == "full":
        result = Weights(folder.full_model if step is None else folder.checkpoint(step))
    else:
        adapter = folder.adapter if step is None else folder.checkpoint(step)
        result = replace(start, adapter=adapter, quantization_bit=spec.quantization_bit, is_reward=spec.stage == "rm")
    return TunedModel(result, start, (folder, *(earlier.lineage if earlier else ())), spec.quantization_bit)


def _continued(ctx: Context, session: Session, user: ModelUser, spec: FinetuneSpec) -> TunedModel | None:
    origin = spec.continue_from
    return tuned_model(ctx, session, user, origin.job, origin.checkpoint) if origin else None
