"""The datasets and earlier jobs that a fine-tune or an evaluation names: checked, and pinned."""

from sqlalchemy.orm import Session

from trainshed.services.context import Caller
from trainshed.services.datasets import find_dataset
from trainshed.services.field_errors import about
from trainshed.services.jobs import resolve_job
from trainshed.spec.errors import InvalidInput
from trainshed.spec.parse import JobSpec, load_spec
from trainshed.spec.status import Status
from trainshed.spec.tuning import EvaluationSettings, EvaluationSpec, FinetuneSpec


def pin_references(session: Session, caller: Caller, spec: JobSpec) -> JobSpec:
    """Datasets get their version and jobs their id, so that the spec means the same whenever it runs."""
    if isinstance(spec, FinetuneSpec):
        changes: dict[str, object] = {"dataset": _pin_dataset(session, caller, spec.dataset, "dataset")}
        if spec.evaluate is not None and spec.evaluate.dataset is not None:
            pinned = _pin_dataset(session, caller, spec.evaluate.dataset, "evaluate.dataset")
            changes["evaluate"] = spec.evaluate.model_copy(update={"dataset": pinned})
        return spec.model_copy(update=changes)
    if isinstance(spec, EvaluationSpec):
        dataset = spec.dataset and _pin_dataset(session, caller, spec.dataset, "dataset")
        finetune = spec.finetune_job and _pin_finetune(session, caller, spec.finetune_job, spec)
        return spec.model_copy(update={"dataset": dataset, "finetune_job": finetune})
    return spec


def _pin_dataset(session: Session, caller: Caller, reference: str, field: str) -> str:
    with about(field):
        dataset = find_dataset(session, caller.tenant_id, reference)
        if "sft" not in dataset.stages:
            suits = f"{dataset.name} suits {' and '.join(dataset.stages)}"
            raise InvalidInput(f"{suits}, but this job needs prompts with their answers.", code="unsuitable_dataset")
    return dataset.reference_for(caller.tenant_id)


def _pin_finetune(session: Session, caller: Caller, reference: str, settings: EvaluationSettings) -> str:
    with about("finetune_job"):
        job = resolve_job(session, caller, reference, project=None)
        spec = load_spec(job.spec)
        if job.tenant_id != caller.tenant_id:
            raise InvalidInput(f"{job.id} is a job of the tenant {job.tenant.name!r}. Evaluate it in that tenant.")
        if not isinstance(spec, FinetuneSpec):
            raise InvalidInput(f"{job.id} is not a fine-tune but a job of the kind {spec.kind}.")
        if job.status != Status.SUCCEEDED:
            raise InvalidInput(f"{job.id} is {job.status}. Only a fine-tune that has succeeded has a model.")
        if settings.dataset is None and not spec.holds_out_test_rows:
            raise InvalidInput(f"{job.id} held out no rows, as it had a test set of its own. Add a `dataset`.")
    return job.id
