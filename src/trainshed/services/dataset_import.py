"""Makes a file the next version of a dataset."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path

from trainshed.datasets import limits
from trainshed.datasets.importer import RECORDS, SKIPPED, Imported, Options
from trainshed.datasets.worker import import_apart, preview_apart
from trainshed.db.datasets import DatasetRow
from trainshed.files import make_durable
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.datasets import (
    apply_change,
    check_change,
    dataset_view,
    newest_version,
    next_version,
    stored_file,
)
from trainshed.services.drafts import draft_folder
from trainshed.services.permissions import require
from trainshed.services.places import locate
from trainshed.services.projects import named_project
from trainshed.spec.dataset import Dataset, DatasetFile, DatasetImport, DatasetPreview, Share
from trainshed.spec.errors import Conflict, InvalidInput
from trainshed.spec.parse import parse_input
from trainshed.spec.roles import Role
from trainshed.storage.store import Kind, read_parts

#: Each import takes a processor, which the jobs need too. Further ones wait their turn.
_TURNS = threading.BoundedSemaphore(4)


def add_dataset(ctx: Context, caller: Caller, body: object) -> Dataset:
    """Content equal to the newest version gives that version, so a request that is sent again adds nothing."""
    require(caller, Role.MEMBER, "add datasets")
    request = parse_input(DatasetImport, body)
    with ctx.db.read() as session:
        named_project(session, caller, request.project)
        check_change(session, caller, request.name, request)
    options = _options(request)
    imported = _import(ctx, caller, request, options)
    with ctx.db.write() as session:
        # Again, since an import can take minutes.
        project_id = named_project(session, caller, request.project).id
        check_change(session, caller, request.name, request)
        if not all(stored_file(ctx, each).exists() for each in (imported.sha256, imported.skipped_sha256) if each):
            raise Conflict("A dataset with the same records was deleted just now. Add this one again.")
        row = newest_version(session, caller.tenant_id, request.name)
        if row is None or (row.sha256, row.skipped_sha256) != (imported.sha256, imported.skipped_sha256):
            row = DatasetRow(
                **asdict(imported) | {"task": row.task if row else request.task or imported.task},
                tenant_id=caller.tenant_id,
                project_id=project_id,
                owner_id=caller.user_id,
                name=request.name,
                version=next_version(session, caller.tenant_id, request.name),
                share=row.share if row else Share.TENANT,
                size_bytes=stored_file(ctx, imported.sha256).stat().st_size,
                filename=options.filename,
                created_at=ctx.clock(),
            )
            session.add(row)
            session.flush()
            audit(ctx, session, caller, "dataset.add", f"{row.name}@{row.version}", tenant_id=row.tenant_id)
        apply_change(ctx, session, caller, row, request)
        return dataset_view(session, caller, row)


def preview_dataset(ctx: Context, caller: Caller, body: object) -> DatasetPreview:
    require(caller, Role.MEMBER, "add datasets")
    request = parse_input(DatasetFile, body)
    with _draft(ctx, caller, request) as (source, draft), _TURNS:
        return DatasetPreview.model_validate(preview_apart(source, draft, _options(request)))


def _import(ctx: Context, caller: Caller, request: DatasetImport, options: Options) -> Imported:
    with _draft(ctx, caller, request) as (source, draft):
        with _TURNS:
            imported = import_apart(source, draft, replace(options, skip_invalid=request.skip_invalid))
        _store(ctx, draft / RECORDS, imported.sha256)
        if imported.skipped_sha256:
            _store(ctx, draft / SKIPPED, imported.skipped_sha256)
    return imported


def _options(request: DatasetFile) -> Options:
    filename = request.filename or request.source or "the file"
    return Options(filename, request.mapping, request.instruction, request.sheet)


@contextmanager
def _draft(ctx: Context, caller: Caller, request: DatasetFile) -> Iterator[tuple[Path, Path]]:
    """The file, and a folder to work in."""
    with draft_folder(ctx.home.datasets) as draft:
        if request.source is not None:
            yield _fetch(ctx, caller, request.source, draft / "source"), draft
        else:
            yield _uploaded(ctx, caller, request.content or ""), draft


def _uploaded(ctx: Context, caller: Caller, digest: str) -> Path:
    file = ctx.blobs(caller.tenant_id).find(digest)
    if file is None:
        raise InvalidInput(f"content: upload the file first, to /api/v1/blobs/{digest}.", field="content")
    return file


def _fetch(ctx: Context, caller: Caller, address: str, copy: Path) -> Path:
    """The import reads its file more than once, and must find the same each time."""
    with ctx.db.read() as session:
        place = locate(ctx, session, caller.tenant, address, "source")
    item = None if place.is_folder else place.store.find(place.path)
    if item is None or item.kind is not Kind.FILE:
        message = f"source: there is no file at {address}. Name one file; a folder or a link is not read."
        raise InvalidInput(message, code="unknown_file", field="source")
    if item.size_bytes > limits.MAX_FILE_BYTES:
        raise limits.file_too_large()
    with open(copy, "wb") as file:
        file.writelines(read_parts(place.store, item))
    return copy


def _store(ctx: Context, draft: Path, sha256: str) -> None:
    make_durable(draft)
    draft.chmod(0o444)
    os.replace(draft, stored_file(ctx, sha256))
