"""What submission checks beyond a spec's own form, and the references in it that are pinned."""

from pathlib import Path

from sqlalchemy.orm import Session

from trainshed.services.context import Caller, Context
from trainshed.services.datasets import find_dataset
from trainshed.services.field_errors import about
from trainshed.services.jobs import resolve_job
from trainshed.services.launching import is_confined
from trainshed.services.runtime import check_runtime
from trainshed.spec.errors import Forbidden, InvalidInput
from trainshed.spec.fields import is_digest
from trainshed.spec.parse import JobSpec, load_spec
from trainshed.spec.status import Status
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import EvaluationSettings, EvaluationSpec, FinetuneSpec
from trainshed.storage.snapshots import check_snapshot


def check_sandbox(ctx: Context, caller: Caller, spec: JobSpec) -> None:
    is_confined(ctx, caller.role)
    check_runtime(ctx, spec)


def check_files(ctx: Context, caller: Caller, spec: JobSpec) -> None:
    if spec.submitter_env:
        _require_local(caller, "submitter_env", "Name the variables under `env`.")
    if isinstance(spec, TrainingSpec):
        if spec.in_place is not None:
            _check_folder(caller, "in_place", spec.in_place, "Send the folder as `code`.")
        if spec.code is not None:
            _check_code(ctx, caller, spec.code)
        return
    for field in ("model", "baseline"):
        model = getattr(spec, field, None)
        if model is not None and model.startswith("/"):
            _check_folder(caller, field, model, "Name a model on Hugging Face.")
            if not Path(model, "config.json").is_file():
                raise InvalidInput(f"{field}: {model} has no config.json. Give a whole model's folder.", field=field)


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
    return f"{dataset.name}@{dataset.version}"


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


def _check_code(ctx: Context, caller: Caller, code: str) -> None:
    archive = ctx.blobs(caller.tenant_id).find(code) if is_digest(code) else None
    if archive is None:
        raise InvalidInput(
            f"code: {code[:100]!r} is not an upload. The CLI and the SDK upload a folder for you; otherwise "
            "PUT a tar archive to /api/v1/blobs/sha256:HASH and give that sha256:HASH.",
            field="code",
        )
    check_snapshot(archive, ctx.settings.max_code_size)


def _check_folder(caller: Caller, field: str, path: str, alternative: str) -> None:
    _require_local(caller, field, alternative)
    try:
        is_folder = Path(path).is_dir()
    except OSError as error:
        raise InvalidInput(f"{field}: the server cannot look at {path[:200]}: {error.strerror}.", field=field) from None
    if not is_folder:
        raise InvalidInput(f"{field}: there is no folder {path} on the server's machine.", field=field)


def _require_local(caller: Caller, field: str, alternative: str) -> None:
    if not caller.local:
        message = f"{field}: only an administrator on the server's own machine may name its paths. {alternative}"
        raise Forbidden(message, code="not_local", field=field)
