"""Copies a job's checkpoint, or its result, into the hub."""

import math
import posixpath
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.datasets import DatasetRow
from trainshed.db.jobs import JobRow
from trainshed.db.models import ModelRow
from trainshed.services.checkpoints import JobCheckpoints, checkpoints_of
from trainshed.services.context import Caller, Context
from trainshed.services.datasets import find_dataset
from trainshed.services.jobs import find_job, job_by_id
from trainshed.services.model_access import ModelUser
from trainshed.services.model_bases import declared_base, lineage_from
from trainshed.services.model_contents import Base, Contents, short_text
from trainshed.services.model_evaluations import evaluation_of_result, result_step, run_record
from trainshed.services.model_references import MODEL_FOLDER
from trainshed.services.model_versions import add_version
from trainshed.services.permissions import require
from trainshed.services.results import get_metrics
from trainshed.services.tuning_inputs import tuned_model
from trainshed.spec.errors import Conflict, InvalidInput, NotFound
from trainshed.spec.model import ANY_TASK, Ancestor, CheckpointSave, Model, Origin, holds_weights, is_model_file
from trainshed.spec.parse import load_spec, parse_input
from trainshed.spec.presets import finetune_parameters
from trainshed.spec.roles import Role
from trainshed.spec.status import Status
from trainshed.spec.training import TrainingSpec
from trainshed.spec.tuning import FinetuneSpec
from trainshed.storage.folder import FolderStore
from trainshed.storage.model_files import model_files
from trainshed.storage.store import Changed, Kind

_MAX_METRICS = 50
_CONFIDENTIAL = re.compile(r"(.*[_.-])?(token|(api)?key|secret|password)", re.IGNORECASE)


def save_checkpoint(ctx: Context, caller: Caller, job_id: str, body: object) -> Model:
    with ctx.db.read() as session:
        job = find_job(session, caller, job_id)
        require(caller, Role.MEMBER, "add models")
        len(job.attempts)  # loads them while the session is open
        # An administrator saves another tenant's job into that tenant's hub.
        caller = replace(caller, tenant_id=job.tenant_id, tenant=job.tenant.name)
    request, spec, folder = parse_input(CheckpointSave, body), load_spec(job.spec), ctx.folder(job_id)
    if not isinstance(spec, FinetuneSpec | TrainingSpec):
        raise InvalidInput(f"Job {job.id} is of the kind {spec.kind}, which trains no model.", code="no_model")
    parts, origin = _choose(ctx, caller, job, spec, request.step)
    try:
        contents = Contents(job.project_id, model_files(folder.path, parts), origin=origin)
        if not contents.files or (isinstance(spec, FinetuneSpec) and not holds_weights(contents.files)):
            raise Changed("its files are gone.")
        with ctx.db.read() as session:
            if isinstance(spec, FinetuneSpec):
                contents = _of_finetune(ctx, session, caller, request, spec, contents)
            else:
                contents = _of_training(session, caller, request, spec, contents)
        return add_version(ctx, caller, request, contents)
    except Changed as error:
        message = f"Nothing was saved: {error.message} If the job has replaced that checkpoint, save a later one."
        raise Conflict(message, code=error.code) from None


def _choose(
    ctx: Context, caller: Caller, job: JobRow, spec: FinetuneSpec | TrainingSpec, wanted: str
) -> tuple[Sequence[str], Origin]:
    """The files or the folder to copy, with their step and its metrics."""
    held = checkpoints_of(ctx, job)
    # A fine-tune's result is the best that it has, even if no checkpoint was scored or kept.
    has_only_result = isinstance(spec, FinetuneSpec) and job.status == Status.SUCCEEDED and held.scores.best is None
    if wanted == "final" or (wanted == "best" and has_only_result):
        parts, step = _result(job, spec, held), result_step(ctx, job)
        checkpoint = next((each for each in held.found if each.step == step), None)
    else:
        checkpoint = held.pick(wanted)
        parts, step = list(checkpoint.parts), checkpoint.step
    metrics = (checkpoint and held.scores.metrics.get(checkpoint)) or _metrics_at(ctx, caller, job.id, step)
    finite = [(name, value) for name, value in metrics.items() if math.isfinite(value)]
    return parts, Origin(job=job.id, step=step, metrics=dict(finite[:_MAX_METRICS]))


def _result(job: JobRow, spec: FinetuneSpec | TrainingSpec, held: JobCheckpoints) -> list[str]:
    folder = held.folder
    if job.status != Status.SUCCEEDED:
        message = f"Job {job.id} is {job.status}, so it has no result. Name a step of `checkpoint list {job.id}`."
        raise Conflict(message, code="no_model")
    if isinstance(spec, FinetuneSpec):
        return [folder.relative(folder.full_model if spec.method == "full" else folder.adapter)]
    return _script_result(job, spec, held)


def _script_result(job: JobRow, spec: TrainingSpec, held: JobCheckpoints) -> list[str]:
    """The files of the one output folder that has weights beside the job's checkpoints."""
    folder, taken = held.folder, tuple(f"{part}/" for checkpoint in held.found for part in checkpoint.parts)
    store, roots = FolderStore(folder.path.resolve()), (folder.output, *folder.named_outputs(spec.outputs).values())
    items = (item for root in roots for item in store.walk(folder.relative(root)) if item.kind is not Kind.FOLDER)
    paths = [item.path for item in items if is_model_file(item.path) and not f"{item.path}/".startswith(taken)]
    places = sorted({posixpath.dirname(path) for path in paths if holds_weights([path])})
    if len(places) != 1:
        found = f"weights in several folders ({', '.join(places[:5])})" if places else "no weights but its checkpoints"
        message = f"Job {job.id} wrote {found}. Name a step, or use `job download` and then `model add`."
        raise InvalidInput(message, code="no_model", field="step")
    return [path for path in paths if posixpath.dirname(path) == places[0]]


def _metrics_at(ctx: Context, caller: Caller, job_id: str, step: int | None) -> dict[str, float]:
    """Each metric's last value up to that step."""
    values: dict[str, float] = {}
    for series in get_metrics(ctx, caller, job_id, None).series:
        so_far = [value for at, value in zip(series.steps, series.values, strict=True) if step is None or at <= step]
        if so_far:
            values.setdefault(series.name, so_far[-1])
    return values


def _of_training(
    session: Session, caller: Caller, request: CheckpointSave, spec: TrainingSpec, contents: Contents
) -> Contents:
    base, lineage = declared_base(session, caller, request.base, contents.files)
    lineage = [Ancestor(kind="job", reference=contents.origin.job or ""), *lineage]
    settings = {"framework": spec.framework, "overrides": _for_card(spec.hyperparameters)}
    return replace(
        contents, base=base, origin=contents.origin.model_copy(update={"settings": settings, "lineage": lineage})
    )


def _of_finetune(
    ctx: Context,
    session: Session,
    caller: Caller,
    request: CheckpointSave,
    spec: FinetuneSpec,
    contents: Contents,
) -> Contents:
    if request.base is not None:
        raise InvalidInput("base: a fine-tune knows its base. Leave this out.", field="base")
    job = job_by_id(session, contents.origin.job or "")
    dataset, record = _dataset(session, job.tenant_id, spec.dataset), run_record(ctx, job.id)
    base = Base(reference=spec.model)
    if spec.method != "full":
        base = _base_at(ctx, session, tuned_model(ctx, session, ModelUser.of(caller), job.id).result.base)
    base = replace(
        base,
        revision=short_text(record.get("revision")),
        fingerprint=short_text(record.get("base_fingerprint")),
        architecture=short_text(record.get("architecture")),
        quantization_bit=spec.quantization_bit,
    )
    parameters, overrides = finetune_parameters(spec), _for_card(spec.overrides)
    settings = {"stage": spec.stage, "method": spec.method, "preset": spec.preset, "overrides": overrides}
    settings |= {name: v for name, v in parameters.items() if spec.method != "full" or not name.startswith("lora_")}
    is_result = job.status == Status.SUCCEEDED and contents.origin.step == result_step(ctx, job)
    origin = {
        "dataset": spec.dataset,
        "dataset_sha256": dataset.sha256 if dataset else None,
        "settings": settings,
        "lineage": _lineage(session, caller, job),
        "evaluation": evaluation_of_result(ctx, session, job) if is_result else None,
    }
    task = dataset.task if dataset else ANY_TASK
    return replace(contents, base=base, origin=contents.origin.model_copy(update=origin), task=task)


def _for_card(settings: Mapping[str, object]) -> dict[str, object]:
    """A card goes with every download, and is often published with the model."""
    return {name: value for name, value in settings.items() if not _CONFIDENTIAL.fullmatch(name)}


def _dataset(session: Session, tenant_id: int, reference: str) -> DatasetRow | None:
    try:
        return find_dataset(session, tenant_id, reference)
    except InvalidInput:  # deleted or withdrawn since, which must not cost the model
        return None


def _base_at(ctx: Context, session: Session, place: str | Path) -> Base:
    if isinstance(place, str):
        return Base(reference=place)
    if place.name == MODEL_FOLDER and place.parent.parent == ctx.home.models:
        return Base.of(session.scalars(select(ModelRow).filter_by(folder=place.parent.name)).one())
    # An earlier job's result, or the copy that another adapter keeps of one.
    files = model_files(ctx.home.path, [str(place.relative_to(ctx.home.path))])
    if not holds_weights(files):
        raise Conflict("The earlier job's model that this adapter was trained on is gone.", code="no_model")
    return Base(files=files)


def _lineage(session: Session, caller: Caller, job: JobRow | None) -> list[Ancestor]:
    lineage, model = [], ""
    while job is not None:
        lineage.append(Ancestor(kind="job", reference=job.id))
        model, earlier = job.spec.get("model", ""), (job.spec.get("continue_from") or {}).get("job")
        job = session.scalar(select(JobRow).where(JobRow.id == earlier))
    try:
        return lineage + lineage_from(session, caller, model)
    except NotFound:  # deleted since, which does a whole model no harm
        return [*lineage, Ancestor(kind="model", reference=model)]
