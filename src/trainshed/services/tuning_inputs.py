"""The files that the names in a fine-tune or an evaluation stand for."""

from dataclasses import replace

from sqlalchemy.orm import Session

from trainshed.launch.model import Inputs, TunedModel, Weights
from trainshed.services.context import Context
from trainshed.services.datasets import records_file
from trainshed.services.jobs import job_by_id
from trainshed.spec.parse import load_spec
from trainshed.spec.tuning import EvaluationSpec, FinetuneSpec


def tuning_inputs(ctx: Context, session: Session, tenant_id: int, spec: FinetuneSpec | EvaluationSpec) -> Inputs:
    """For a spec whose references are pinned."""
    dataset = records_file(ctx, session, tenant_id, spec.dataset) if spec.dataset else None
    if isinstance(spec, EvaluationSpec):
        return Inputs(dataset=dataset, tuned=_tuned(ctx, session, spec.finetune_job) if spec.finetune_job else None)
    evaluated = spec.evaluate.dataset if spec.evaluate else None
    return Inputs(
        dataset=dataset,
        evaluation_dataset=records_file(ctx, session, tenant_id, evaluated) if evaluated else None,
        tuned=_continued(ctx, session, spec),
        reward_model=_tuned(ctx, session, spec.reward_model) if spec.reward_model else None,
    )


def _continued(ctx: Context, session: Session, spec: FinetuneSpec) -> TunedModel | None:
    origin = spec.continue_from
    return _tuned(ctx, session, origin.job, origin.checkpoint) if origin else None


def _tuned(ctx: Context, session: Session, job_id: str, step: int | None = None) -> TunedModel:
    spec, folder = load_spec(job_by_id(session, job_id).spec), ctx.folder(job_id)
    if not isinstance(spec, FinetuneSpec):
        raise TypeError(f"{job_id} is not a fine-tune")
    earlier = _continued(ctx, session, spec)
    start = earlier.result if earlier else Weights(spec.model or "", record=folder.run_record)
    if spec.method == "full":
        result = Weights(folder.full_model if step is None else folder.checkpoint(step))
    else:
        result = replace(start, adapter=folder.adapter if step is None else folder.checkpoint(step))
    return TunedModel(result, start, (folder, *(earlier.lineage if earlier else ())), spec.quantization_bit)
