"""Datasets: immutable, numbered versions of canonical records."""

import hashlib
import os
import shutil
import tempfile
from pathlib import Path

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from trainshed.datasets.importer import Imported, import_file
from trainshed.db.datasets import DatasetRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.permissions import require
from trainshed.services.projects import named_project
from trainshed.services.views import moment
from trainshed.spec.dataset import Dataset, DatasetImport
from trainshed.spec.errors import InvalidInput, NotFound
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role

_DRAFT_PREFIX = "draft-"


def add_dataset(ctx: Context, caller: Caller, body: object) -> Dataset:
    """Content equal to the newest version gives that version, so a request that is sent again adds nothing."""
    require(caller, Role.MEMBER, "add datasets")
    request = parse_input(DatasetImport, body)
    with ctx.db.read() as session:
        project_id = named_project(session, caller, request.project).id
    imported, skipped_sha256 = _import(ctx, caller, request)
    with ctx.db.write() as session:
        row = session.scalar(_versions(caller.tenant_id, request.name))
        if row is None or (row.sha256, row.skipped_sha256) != (imported.sha256, skipped_sha256):
            row = DatasetRow(
                tenant_id=caller.tenant_id,
                project_id=project_id,
                owner_id=caller.user_id,
                name=request.name,
                version=row.version + 1 if row else 1,
                sha256=imported.sha256,
                skipped_sha256=skipped_sha256,
                size_bytes=_stored(ctx, imported.sha256).stat().st_size,
                records=imported.records,
                skipped=imported.skipped,
                stages=list(imported.stages),
                form=imported.form,
                file_format=imported.file_format,
                filename=request.filename,
                problems=list(imported.problems),
                notes=list(imported.notes),
                created_at=ctx.clock(),
            )
            session.add(row)
            session.flush()
            audit(ctx, session, caller, "dataset.add", f"{row.name}@{row.version}", tenant_id=row.tenant_id)
        return _view(row)


def list_datasets(ctx: Context, caller: Caller) -> Page[Dataset]:
    """The newest version of each."""
    newest = select(func.max(DatasetRow.id)).where(DatasetRow.tenant_id == caller.tenant_id).group_by(DatasetRow.name)
    with ctx.db.read() as session:
        rows = session.scalars(select(DatasetRow).where(DatasetRow.id.in_(newest)).order_by(DatasetRow.name))
        return Page[Dataset](items=[_view(row) for row in rows])


def get_dataset(ctx: Context, caller: Caller, reference: str) -> Dataset:
    with ctx.db.read() as session:
        return _view(find_dataset(session, caller.tenant_id, reference))


def export_file(ctx: Context, caller: Caller, reference: str, *, skipped: bool) -> Path | None:
    """The canonical records, or the list of skipped rows, which is None if there were none."""
    with ctx.db.read() as session:
        row = find_dataset(session, caller.tenant_id, reference)
        sha256 = row.skipped_sha256 if skipped else row.sha256
    return _stored(ctx, sha256) if sha256 else None


def records_file(ctx: Context, session: Session, tenant_id: int, reference: str) -> Path:
    return _stored(ctx, find_dataset(session, tenant_id, reference).sha256)


def find_dataset(session: Session, tenant_id: int, reference: str) -> DatasetRow:
    """By NAME@VERSION, or the newest version of NAME."""
    name, _, version = reference.partition("@")
    newest = session.scalar(_versions(tenant_id, name))
    if newest is None:
        message = f"There is no dataset {name!r}. Add it with `trainshed dataset add {name} FILE`."
        raise NotFound(message, code="unknown_dataset")
    row = session.scalar(_versions(tenant_id, name).where(DatasetRow.version == int(version))) if version else newest
    if row is None:
        message = f"Dataset {name!r} has no version {version}. Its newest is {newest.version}."
        raise NotFound(message, code="unknown_dataset")
    return row


def remove_drafts(ctx: Context) -> None:
    """Clears away imports that a killed server left half done."""
    for draft in ctx.home.datasets.glob(f"{_DRAFT_PREFIX}*"):
        shutil.rmtree(draft, ignore_errors=True)


def _import(ctx: Context, caller: Caller, request: DatasetImport) -> tuple[Imported, str | None]:
    source = ctx.blobs(caller.tenant_id).find(request.content)
    if source is None:
        raise InvalidInput(f"content: upload the file first, to /api/v1/blobs/{request.content}.", field="content")
    ctx.home.datasets.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_DRAFT_PREFIX, dir=ctx.home.datasets) as draft:
        records, skipped = Path(draft, "records"), Path(draft, "skipped")
        imported = import_file(
            source,
            records,
            filename=request.filename,
            mapping=request.mapping,
            skip_invalid=request.skip_invalid,
            skipped_file=skipped,
        )
        _store(ctx, records, imported.sha256)
        if not imported.skipped:
            return imported, None
        with open(skipped, "rb") as file:
            skipped_sha256 = hashlib.file_digest(file, "sha256").hexdigest()
        _store(ctx, skipped, skipped_sha256)
        return imported, skipped_sha256


def _store(ctx: Context, draft: Path, sha256: str) -> None:
    with open(draft, "rb") as file:
        os.fsync(file.fileno())
    draft.chmod(0o444)
    os.replace(draft, _stored(ctx, sha256))


def _stored(ctx: Context, sha256: str) -> Path:
    return ctx.home.datasets / f"{sha256}.jsonl"


def _versions(tenant_id: int, name: str) -> Select[DatasetRow]:
    query = select(DatasetRow).where(DatasetRow.tenant_id == tenant_id, DatasetRow.name == name)
    return query.order_by(DatasetRow.version.desc()).limit(1)


def _view(row: DatasetRow) -> Dataset:
    linked = {"project": row.project.name, "owner": row.owner.name, "created_at": moment(row.created_at)}
    return Dataset(**{name: getattr(row, name) for name in Dataset.model_fields if name not in linked}, **linked)
