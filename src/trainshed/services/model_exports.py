"""An export job: what is checked when it is submitted, and how its result enters the hub."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.jobs import JobRow
from trainshed.db.models import ModelRow
from trainshed.jobfolder.layout import JobFolder, read_end
from trainshed.services.context import Caller, Context
from trainshed.services.field_errors import about
from trainshed.services.jobs import job_by_id
from trainshed.services.model_access import ModelUser, find_model, find_name, newest_version
from trainshed.services.model_bases import lineage_from
from trainshed.services.model_contents import Base, Contents, short_text
from trainshed.services.model_references import BASE_FOLDER, pin_model
from trainshed.services.model_sharing import check_addition
from trainshed.services.model_versions import add_version
from trainshed.services.model_views import model_view
from trainshed.services.projects import named_project
from trainshed.spec.errors import Conflict, InvalidInput, NotFound, TrainshedError
from trainshed.spec.export import ExportSpec
from trainshed.spec.model import CARD_FILE, OWN_TEMPLATE, Model, ModelType, NewModel
from trainshed.spec.model_reference import is_hub_reference
from trainshed.spec.parse import load_spec
from trainshed.spec.roles import Role
from trainshed.spec.status import EndReason
from trainshed.storage.folder import FolderStore
from trainshed.storage.model_files import model_files
from trainshed.storage.store import Item

_MAX_RECORD_BYTES = 2**16


class _Record(BaseModel):
    """The job's export.json."""

    model_config = ConfigDict(allow_inf_nan=False, str_max_length=200)

    dtype: str
    error: float
    tolerance: float
    adapter_effect: float | None
    same_token_share: float
    positions: int
    stop_tokens: list[str] = Field(max_length=100)
    revision: str | None


def pin_export(session: Session, caller: Caller, spec: ExportSpec) -> dict[str, Any]:
    _refuse_job(session, caller, spec.model)
    changes = {"model": pin_model(session, caller, spec.model, "model", reward=spec.adapter_only)}
    row = find_model(session, ModelUser.of(caller), changes["model"])
    for field in ("adapter_only", "base"):
        if getattr(spec, field) and not row.is_adapter:
            raise InvalidInput(f"{field}: {spec.model} is a whole model, not an adapter. Leave this out.", field=field)
    trained_with = row.origin.get("settings", {}).get("template")
    if spec.template is not None and trained_with not in (None, spec.template):
        which = (
            "its tokenizer's own chat template" if trained_with == OWN_TEMPLATE else f"the template {trained_with!r}"
        )
        message = f"template: {spec.model} was trained with {which}, and would answer badly with another. Leave it out."
        raise InvalidInput(message, code="wrong_template", field="template")
    if spec.base is not None:
        changes["base"] = _pin_base(session, caller, spec.base, row)
    suffix = "adapter" if spec.adapter_only else "merged" if row.is_adapter else "export"
    changes["save_as"] = spec.save_as or f"{row.named.name[:54]}-{suffix}"
    try:
        check_addition(
            session, caller, NewModel(name=changes["save_as"]), named_project(session, caller, spec.project).id
        )
    except Conflict as error:
        raise InvalidInput(
            f"save_as: {error.message.removeprefix('name: ')}", code=error.code, field="save_as"
        ) from None
    return changes


def _refuse_job(session: Session, caller: Caller, reference: str) -> None:
    jobs = select(JobRow.id).where(JobRow.tenant_id == caller.tenant_id)
    job_id = session.scalar(jobs.where((JobRow.id == reference) | (JobRow.name == reference)).limit(1))
    if job_id is None:
        return
    try:
        find_model(session, ModelUser.of(caller), reference)
    except NotFound:
        advice = f"Put its model in the hub first: trainshed checkpoint save {reference} best --name NAME"
        raise InvalidInput(f"model: {reference} is a job. {advice}", code="unknown_model", field="model") from None


def _pin_base(session: Session, caller: Caller, base: str, adapter: ModelRow) -> str:
    pinned = pin_model(session, caller, base, "base")
    other = find_model(session, ModelUser.of(caller), pinned) if is_hub_reference(pinned) else None
    is_same = pinned == adapter.base or (other is not None and other.id == adapter.base_id)
    with about("base"):
        if other is not None and other.is_adapter:
            raise InvalidInput(f"{base} is an adapter itself. Name a whole model.", code="wrong_base")
        if other and other.architecture and adapter.architecture not in (None, other.architecture):
            message = f"{base} is a {other.architecture} model, and the adapter was trained on {adapter.architecture}."
            raise InvalidInput(f"{message} Leave `base` out.", code="wrong_base")
        if not is_same and adapter.base_fingerprint is None:
            message = f"the adapter was trained elsewhere, so nothing shows that {base} is its base. Leave `base` out."
            raise InvalidInput(message, code="wrong_base")
    return pinned


def publish_export(ctx: Context, job_id: str) -> Model | None:
    """Once the job's processes are gone. None unless they ended well. It may be cut short, and done again."""
    folder = ctx.folder(job_id)
    with ctx.db.read() as session:
        job = job_by_id(session, job_id)
        spec, owner = load_spec(job.spec), _owner_of(job)
        has_completed = job.attempts[-1].end_reason in (EndReason.COMPLETED, EndReason.UPLOAD_FAILED)
        if not isinstance(spec, ExportSpec) or not has_completed:
            return None
        if published := session.scalar(select(ModelRow).where(ModelRow.export_job_id == job_id)):
            return model_view(session, owner, published, whole=True)
        request, contents = _result_of(ctx, session, job, spec)
    contents = replace(contents, files=model_files(folder.path, [folder.relative(folder.full_model)]))
    model = add_version(ctx, owner, request, contents)
    with suppress(TrainshedError):
        card = Item(folder.relative(folder.full_model / CARD_FILE))
        FolderStore(folder.path.resolve()).write(card, iter([(model.card or "").encode()]))
    return model


def _result_of(ctx: Context, session: Session, job: JobRow, spec: ExportSpec) -> tuple[NewModel, Contents]:
    owner, record = _owner_of(job), _read_record(ctx.folder(job.id))
    row = find_model(session, ModelUser.of(job), spec.model)
    source = model_view(session, owner, row)
    origin = source.origin.model_copy(
        update={
            "export": {"job": job.id} | record.model_dump(exclude={"revision"}),
            "lineage": lineage_from(session, owner, spec.model),
        }
    )
    base = Base(reference=source.base or source.repository, revision=short_text(record.revision) or row.revision)
    if spec.adapter_only:
        own_base = model_files(ctx.home.models, [f"{row.folder}/{BASE_FOLDER}"])
        base = Base(row.base_id, row.base, own_base, row.revision, row.base_fingerprint, row.quantization_bit)
    is_merged = row.is_adapter and not spec.adapter_only
    request = NewModel(name=spec.save_as or "", type=ModelType.FINE_TUNED if is_merged else ModelType(row.type))
    if newest_version(session, find_name(session, job.tenant_id, request.name)) is None:
        request = request.model_copy(update={"field": source.field, "description": source.description})
    base = replace(base, architecture=row.architecture)
    return request, Contents(job.project_id, base=base, origin=origin, task=source.task, export_job_id=job.id)


def _read_record(folder: JobFolder) -> _Record:
    try:
        return _Record.model_validate_json(read_end(folder.output / "export.json", _MAX_RECORD_BYTES))
    except ValidationError:
        raise Conflict("The job left no record that its result was checked, so it is not published.") from None


def _owner_of(job: JobRow) -> Caller:
    return Caller(job.owner_id, job.owner.name, job.tenant_id, job.tenant.name, Role(job.owner.role), local=False)
