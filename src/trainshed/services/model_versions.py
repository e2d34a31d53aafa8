"""Adds a version to the hub, wherever its files come from."""

from collections.abc import Mapping
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.models import ModelNameRow, ModelRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.model_access import find_name, newest_version
from trainshed.services.model_contents import Contents, files_naming_base, version_columns, with_recorded_base
from trainshed.services.model_references import BASE_FOLDER, MODEL_FOLDER
from trainshed.services.model_sharing import apply_change, check_addition
from trainshed.services.model_views import model_view
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput
from trainshed.spec.model import Model, ModelShare, NewModel
from trainshed.storage.model_files import ModelFolders, digest_of


def add_version(ctx: Context, caller: Caller, request: NewModel, contents: Contents) -> Model:
    """What equals the newest version gives that version, so a request that is sent again adds nothing."""
    contents = with_recorded_base(contents)
    columns = version_columns(request, contents)
    with ctx.db.read() as session:
        check_addition(session, caller, request, contents.project_id, _base_row(session, contents))
    if contents.repository is not None:
        return _record(ctx, caller, request, contents, columns)[0]
    files, folders = files_naming_base(contents), ModelFolders(ctx.home.models)
    base_files = contents.base.files if contents.is_adapter else {}
    size_bytes = sum(file.size_bytes for file in (*files.values(), *base_files.values()))
    folder = folders.begin(size_bytes)
    try:
        written = folders.fill(folder, MODEL_FOLDER, files)
        folders.fill(folder, BASE_FOLDER, base_files)
        columns |= {"folder": folder, "files": [file.model_dump() for file in written], "sha256": digest_of(written)}
    except BaseException:
        folders.settle(folder, keep=False)
        raise
    try:
        model, is_kept = _record(ctx, caller, request, contents, columns | {"size_bytes": size_bytes})
    except (InvalidInput, Conflict, Forbidden):
        # After any other failure the commit may have gone through, and the next server settles the folder.
        folders.settle(folder, keep=False)
        raise
    folders.settle(folder, keep=is_kept)
    return model


def settle_folders(ctx: Context) -> None:
    """Clears away what a killed server left half copied or half deleted."""
    with ctx.db.read() as session:
        kept = set(session.scalars(select(ModelRow.folder)))
    ModelFolders(ctx.home.models).settle_all({folder for folder in kept if folder})


def _base_row(session: Session, contents: Contents) -> ModelRow | None:
    if not contents.is_adapter or contents.base.model_id is None:
        return None
    if (row := session.get(ModelRow, contents.base.model_id)) is None:
        raise Conflict("The adapter's base has just been deleted from the hub.", code="unknown_model")
    return row


def _record(
    ctx: Context, caller: Caller, request: NewModel, contents: Contents, columns: Mapping[str, Any]
) -> tuple[Model, bool]:
    """The version, and whether it is new."""
    with ctx.db.write() as session:
        # Again, since a copy can take minutes.
        check_addition(session, caller, request, contents.project_id, _base_row(session, contents))
        named = find_name(session, caller.tenant_id, request.name)
        named = named or ModelNameRow(tenant_id=caller.tenant_id, name=request.name, last_version=0)
        if (row := newest_version(session, named)) is None:
            named.owner_id, named.share, named.task = caller.user_id, ModelShare.PRIVATE, contents.task
            named.field = named.description = None
        alike = ("sha256", "type", "repository", "base", "base_id", "revision", "export_job_id")
        if row is None or (is_new := any(getattr(row, name) != columns[name] for name in alike)):
            named.last_version, is_new = named.last_version + 1, True
            ownership = {"tenant_id": caller.tenant_id, "project_id": contents.project_id, "owner_id": caller.user_id}
            row = ModelRow(**columns, **ownership, named=named, version=named.last_version, created_at=ctx.clock())
            session.add(row)
            session.flush()
            audit(ctx, session, caller, "model.add", row.reference_for(row.tenant_id), tenant_id=row.tenant_id)
        apply_change(ctx, session, caller, named, request)
        return model_view(session, caller, row, whole=True), is_new
