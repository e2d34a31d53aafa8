"""Listing, reading, changing and deleting the hub's models."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import func, select
from sqlalchemy.orm import Session, defer

from trainshed.db.jobs import JobRow
from trainshed.db.models import ModelNameRow, ModelRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.model_access import ModelUser, find_model, may_use, usable_models
from trainshed.services.model_references import MODEL_FOLDER
from trainshed.services.model_sharing import apply_change, bases_of, check_share, require_control
from trainshed.services.model_views import model_view
from trainshed.spec.errors import Conflict, InvalidInput, NotFound
from trainshed.spec.model import Model, ModelChange, ModelFilter
from trainshed.spec.parse import load_spec, parse_input
from trainshed.spec.replies import Page
from trainshed.spec.status import ENDED
from trainshed.storage.model_files import ModelFolders


def list_models(ctx: Context, caller: Caller, wanted: ModelFilter) -> Page[Model]:
    """The newest version of each, the tenant's own first. With `job` or `built_on`, every version that came of that."""
    query = usable_models(ModelUser.of(caller)).options(defer(ModelRow.files))
    if wanted.job is None and wanted.built_on is None:
        query = query.where(ModelRow.id.in_(select(func.max(ModelRow.id)).group_by(ModelRow.name_id)))
    order = (ModelRow.tenant_id != caller.tenant_id, ModelNameRow.name, ModelRow.tenant_id, ModelRow.version)
    with ctx.db.read() as session:
        # On what the caller is told, so that a filter cannot find out more.
        models = (model_view(session, caller, row) for row in session.scalars(query.order_by(*order)).all())
        return Page[Model](items=[model for model in models if wanted.admits(model)])


def get_model(ctx: Context, caller: Caller, reference: str) -> Model:
    with ctx.db.read() as session:
        return model_view(session, caller, find_model(session, ModelUser.of(caller), reference), whole=True)


def model_file(ctx: Context, caller: Caller, reference: str, name: str) -> Path:
    with ctx.db.read() as session:
        row = find_model(session, ModelUser.of(caller), reference)
        if row.folder is None or name not in {file["name"] for file in row.files}:
            raise NotFound(f"{reference} has no file {name[:100]!r}.", code="unknown_file")
    if not (path := ctx.home.models / row.folder / MODEL_FOLDER / name).is_file():
        raise Conflict(f"{name} is gone from the server's home. Restore it from a backup.", code="file_lost")
    return path


def change_model(ctx: Context, caller: Caller, reference: str, body: object) -> Model:
    with ctx.db.write() as session:
        row = find_model(session, ModelUser.of(caller), reference)
        require_control(caller, row, "change")
        change = parse_input(ModelChange, body)
        if "@" in reference:
            raise InvalidInput(f"This holds for all versions. Name the model alone: {row.named.name}.")
        if change.share is not None and change.share != row.named.share:
            there = replace(caller, tenant_id=row.tenant_id)
            check_share(session, there, row.named.name, change.share, row.project_id, bases_of(session, row.named))
        apply_change(ctx, session, caller, row.named, change)
        return model_view(session, caller, row, whole=True)


def delete_model(ctx: Context, caller: Caller, reference: str, *, all_versions: bool) -> Page[Model]:
    """Returns what was deleted."""
    with ctx.db.write() as session:
        rows = _to_delete(session, caller, reference, all_versions)
        _check_unused(session, caller, rows)
        deleted, folders = [model_view(session, caller, row) for row in rows], ModelFolders(ctx.home.models)
        for row in rows:
            if row.folder is not None:
                folders.unsettle(row.folder)
            audit(ctx, session, caller, "model.delete", row.reference_for(row.tenant_id), tenant_id=row.tenant_id)
            session.delete(row)
            session.flush()
    for folder in filter(None, (row.folder for row in rows)):
        folders.settle(folder, keep=False)
    return Page[Model](items=deleted)


def _to_delete(session: Session, caller: Caller, reference: str, all_versions: bool) -> list[ModelRow]:
    """The newest first, since a version may be built on an earlier one."""
    row = find_model(session, ModelUser.of(caller), reference)
    require_control(caller, row, "delete")
    if "@" in reference and all_versions:
        raise InvalidInput("Give either a version or --all-versions, not both.", field="all_versions")
    if "@" in reference:
        return [row]
    rows = session.scalars(select(ModelRow).filter_by(name_id=row.name_id).order_by(ModelRow.version.desc())).all()
    if len(rows) > 1 and not all_versions:
        message = (
            f"{reference} has {len(rows)} versions. Name one, as {reference}@{row.version}, or add --all-versions."
        )
        raise InvalidInput(message, field="all_versions")
    return list(rows)


def _check_unused(session: Session, caller: Caller, rows: list[ModelRow]) -> None:
    ids = [row.id for row in rows]
    if built := session.scalar(select(ModelRow).where(ModelRow.base_id.in_(ids), ModelRow.id.not_in(ids)).limit(1)):
        is_known = may_use(session, ModelUser.of(caller), built)
        adapter = built.reference_for(caller.tenant_id) if is_known else "an adapter of someone else's"
        raise Conflict(f"It is the base of {adapter}, which must be deleted first.", code="in_use")
    for job in session.scalars(select(JobRow).where(JobRow.status.not_in(ENDED))).all():
        if not {row.reference_for(job.tenant_id) for row in rows}.isdisjoint(_needed_by(session, job.spec)):
            who = f"Job {job.id}" if job.tenant_id == caller.tenant_id else "A job of another tenant"
            raise Conflict(f"{who} is {job.status}, and needs it. Delete it when that has ended.", code="in_use")


def _needed_by(session: Session, stored: Mapping[str, Any]) -> Iterator[str]:
    """Also what the earlier jobs that it names were built on."""
    spec = load_spec(stored)
    yield from getattr(spec, "model_references", {}).values()
    continued = (stored.get("continue_from") or {}).get("job")
    for job_id in filter(None, (stored.get("finetune_job"), getattr(spec, "reward_job", None), continued)):
        if earlier := session.scalar(select(JobRow.spec).where(JobRow.id == job_id)):
            yield from _needed_by(session, earlier)
