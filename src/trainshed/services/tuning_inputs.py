"""The files that the names in a fine-tune or an evaluation stand for."""

from sqlalchemy.orm import Session

from trainshed.launch.model import Inputs, TunedModel
from trainshed.services.context import Context
from trainshed.services.datasets import records_file
from trainshed.services.jobs import job_by_id
from trainshed.spec.tuning import EvaluationSpec, FinetuneSpec


def tuning_inputs(ctx: Context, session: Session, tenant_id: int, spec: FinetuneSpec | EvaluationSpec) -> Inputs:
    dataset = records_file(ctx, session, tenant_id, spec.dataset) if spec.dataset else None
    if not isinstance(spec, EvaluationSpec) or spec.finetune_job is None:
        return Inputs(dataset=dataset)
    base = job_by_id(session, spec.finetune_job).spec["model"]
    return Inputs(dataset=dataset, tuned=TunedModel(base, ctx.folder(spec.finetune_job)))
