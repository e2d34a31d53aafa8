"""The datasets, earlier jobs and overrides that a fine-tune or an evaluation names: checked, and pinned."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.engine.errors import JobError
from trainshed.engine.overrides import checked_overrides
from trainshed.engine.parameter_table import PINNED_FILE, read_table
from trainshed.jobfolder.checkpoints import find_checkpoints
from trainshed.services.context import Caller, Context
from trainshed.services.datasets import find_dataset
from trainshed.services.field_errors import about
from trainshed.services.jobs import resolve_job
from trainshed.services.judges import pin_judge
from trainshed.services.model_exports import pin_export
from trainshed.services.model_references import pin_model
from trainshed.services.model_tuning import keep_adapter_shape, pin_reward_model, pin_start, trained_dataset, tuned_from
from trainshed.spec.errors import InvalidInput
from trainshed.spec.evaluation import EvaluationSpec
from trainshed.spec.export import ExportSpec
from trainshed.spec.inference import InferenceSpec
from trainshed.spec.parse import JobSpec, load_spec
from trainshed.spec.scoring import EvaluationSettings
from trainshed.spec.status import ENDED, Status
from trainshed.spec.tuning import Continuation, FinetuneSpec

_NEEDS = {
    "sft": "prompts with their answers",
    "dpo": "a chosen and a rejected answer to each prompt",
    "rm": "a chosen and a rejected answer to each prompt",
    "kto": "answers that are labelled true or false",
}


def pin_references(ctx: Context, session: Session, caller: Caller, spec: JobSpec) -> JobSpec:
    """Datasets get their version and jobs their id, so that the spec means the same whenever it runs."""
    if isinstance(spec, FinetuneSpec):
        return spec.model_copy(update=_pin_finetune(ctx, session, caller, spec))
    if isinstance(spec, EvaluationSpec):
        return spec.model_copy(update=_pin_evaluation(session, caller, spec))
    if isinstance(spec, InferenceSpec):
        return spec.model_copy(update=_pin_inference(ctx, session, caller, spec))
    if isinstance(spec, ExportSpec):
        return spec.model_copy(update=pin_export(session, caller, spec))
    return spec


@contextmanager
def engine_refusals() -> Iterator[None]:
    """What the engine's own checks would end the job with refuses it now."""
    try:
        yield
    except JobError as error:
        raise InvalidInput(str(error), field=error.field) from None


def _pin_finetune(ctx: Context, session: Session, caller: Caller, spec: FinetuneSpec) -> dict[str, Any]:
    table = read_table(ctx.host.engine.sources[PINNED_FILE].decode())
    with engine_refusals():
        # An image may hold another release, with parameters of its own. The job checks against that one.
        changes: dict[str, Any] = {"overrides": checked_overrides(dict(spec), table, complete=spec.image is None)}
    changes["dataset"] = dataset = _pin_dataset(session, caller, spec.dataset, "dataset", spec.stage)
    if spec.evaluate is not None:
        changes["evaluate"] = spec.evaluate.model_copy(
            update=_pin_test_set(session, caller, spec.evaluate, "evaluate.dataset", dataset)
            | pin_judge(session, caller, spec.evaluate, "evaluate.judge")
        )
    if spec.continue_from is not None:
        changes |= _pin_continuation(ctx, session, caller, spec, spec.continue_from)
    elif spec.model is not None:
        changes |= pin_start(session, caller, spec, spec.model, dataset)
    if spec.reward_model is not None and (in_hub := pin_reward_model(session, caller, spec.reward_model)):
        changes["reward_model"] = in_hub
    elif spec.reward_model is not None:
        with about("reward_model"):
            job, reward = _earlier_finetune(session, caller, spec.reward_model)
            if reward.stage != "rm":
                raise InvalidInput(f"{job.id} is of the stage {reward.stage}. Name a fine-tune with `stage: rm`.")
            _require_result(job)
        changes["reward_model"] = job.id
    return changes


def _pin_continuation(
    ctx: Context, session: Session, caller: Caller, spec: FinetuneSpec, origin: Continuation
) -> dict[str, Any]:
    with about("continue_from"):
        job, earlier = _earlier_finetune(session, caller, origin.job)
        if earlier.stage == "rm" and spec.stage != "rm":
            raise InvalidInput(f"{job.id} is a reward model, which writes no text. For PPO, name it as `reward_model`.")
        if origin.checkpoint is None:
            _require_result(job)
        else:
            _require_checkpoint(ctx, job, earlier, origin.checkpoint)
    if spec.model not in (None, earlier.model, (earlier.model or "").partition("@")[0]):
        message = f"model: {job.id} was tuned from {earlier.model}, not from {spec.model}. Leave `model` out."
        raise InvalidInput(message, field="model")
    changes: dict[str, Any] = {"model": earlier.model, "continue_from": origin.model_copy(update={"job": job.id})}
    if "full" not in (earlier.method, spec.method):
        adapter = {"lora_rank": earlier.lora_rank, "lora_alpha": earlier.lora_alpha}
        changes |= keep_adapter_shape(spec, job.id, adapter)
    return changes


def _pin_evaluation(session: Session, caller: Caller, spec: EvaluationSpec) -> dict[str, Any]:
    named = spec.model_references.items()
    models = {
        field: pin_model(session, caller, model, field, reward=True) for field, model in named if "." not in field
    }
    judge = pin_judge(session, caller, spec, "judge")
    if spec.finetune_job is None:
        trained = trained_dataset(session, caller, models.get("model", ""))
        return models | judge | _pin_test_set(session, caller, spec, "dataset", trained)
    with about("finetune_job"):
        job, tuned = _earlier_finetune(session, caller, spec.finetune_job)
        _require_result(job)
        if spec.dataset is None and not tuned.holds_out_test_rows:
            raise InvalidInput(f"{job.id} held out no rows with answers. Add a `dataset`.")
    return models | judge | {"finetune_job": job.id} | _pin_test_set(session, caller, spec, "dataset", tuned.dataset)


def _pin_inference(ctx: Context, session: Session, caller: Caller, spec: InferenceSpec) -> dict[str, Any]:
    models = {field: pin_model(session, caller, model, field) for field, model in spec.model_references.items()}
    if spec.finetune_job is None:
        start = None if spec.baseline else tuned_from(session, caller, models["model"])
        return models | ({"baseline": start, "same_template": True} if start else {})
    with about("finetune_job"):
        job, tuned = _earlier_finetune(session, caller, spec.finetune_job)
        if tuned.stage == "rm":
            raise InvalidInput(f"{job.id} is a reward model, which writes no text. Name another fine-tune.")
        if spec.checkpoint is None:
            _require_result(job)
        else:
            _require_checkpoint(ctx, job, tuned, spec.checkpoint)
    return models | {"finetune_job": job.id}


def _pin_test_set(
    session: Session, caller: Caller, settings: EvaluationSettings, field: str, trained: str | None
) -> dict[str, Any]:
    if settings.dataset is None:
        return {}
    # A judge may need only prompts. Whether its template does is checked with the rows.
    stages = ("ppo",) if settings.mode == "judge" else ("sft", "dpo", "kto")
    dataset = _pin_dataset(session, caller, settings.dataset, field, *stages)
    if dataset == trained and not settings.include_trained_rows:
        raise InvalidInput(
            f"{field}: {dataset} is the dataset that is trained on. Leave it out to evaluate on its held-out rows, "
            "or add `include_trained_rows: true`.",
            field=field,
        )
    return {"dataset": dataset}


def _pin_dataset(session: Session, caller: Caller, reference: str, field: str, *stages: str) -> str:
    with about(field):
        dataset = find_dataset(session, caller.tenant_id, reference)
        # Every record has a prompt, which is all that PPO reads.
        if stages != ("ppo",) and set(stages).isdisjoint(dataset.stages):
            suits = f"{dataset.name} suits {' and '.join(dataset.stages) or 'no stage'}"
            advice = "Set `stage`, or choose another" if field == "dataset" and len(stages) == 1 else "Choose another"
            message = f"{suits}, but this job needs {_NEEDS[stages[0]]}. {advice} dataset."
            raise InvalidInput(message, code="unsuitable_dataset")
    return dataset.reference_for(caller.tenant_id)


def _earlier_finetune(session: Session, caller: Caller, reference: str) -> tuple[JobRow, FinetuneSpec]:
    job = resolve_job(session, caller, reference, project=None)
    spec = load_spec(job.spec)
    if job.tenant_id != caller.tenant_id:
        raise InvalidInput(f"{job.id} is a job of the tenant {job.tenant.name!r}. Use it in that tenant.")
    if not isinstance(spec, FinetuneSpec):
        raise InvalidInput(f"{job.id} is not a fine-tune but a job of the kind {spec.kind}.")
    return job, spec


def _require_result(job: JobRow) -> None:
    if job.status != Status.SUCCEEDED:
        raise InvalidInput(f"{job.id} is {job.status}. Only a fine-tune that has succeeded has a model.")


def _require_checkpoint(ctx: Context, job: JobRow, spec: FinetuneSpec, step: int) -> None:
    if job.status not in ENDED:
        raise InvalidInput(f"{job.id} is {job.status}, and may yet delete that checkpoint. Wait for it, or stop it.")
    folder = ctx.folder(job.id)
    found = (each for each in find_checkpoints(folder, spec) if each.path == folder.checkpoint(each.step))
    if step not in (whole := [each.step for each in found if each.problem is None]):
        steps = ", ".join(map(str, whole[-20:]))
        raise InvalidInput(f"{job.id} has no whole checkpoint at step {step}. Those it has: {steps or 'none'}.")
