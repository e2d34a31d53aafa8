"""The image catalogue: the platform's base images, and each tenant's own."""

import json
import os
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.images import PLATFORM, ImageRow
from trainshed.files import make_durable
from trainshed.images.archive import rewrite_archive
from trainshed.images.fit import Need, misfit
from trainshed.services.algorithm_jobs import with_algorithm
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.drafts import draft_folder
from trainshed.services.field_errors import about
from trainshed.services.image_lookup import (
    archive_file,
    look_up,
    reference_of,
    references_in_use,
    settings_of,
    usable_images,
)
from trainshed.services.job_images import need_of_plan
from trainshed.services.permissions import require, require_owner, visible_tenant
from trainshed.services.planning import plan_job
from trainshed.services.projects import named_project
from trainshed.services.registries import locate, read_credentials
from trainshed.services.views import moment
from trainshed.spec.errors import Conflict, Forbidden, InvalidInput, NotFound, TooLarge
from trainshed.spec.image import CatalogImage, ImageSettings, NewImage
from trainshed.spec.parse import parse_input, parse_spec
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role
from trainshed.spec.units import describe_size

#: An archive's layers may unpack to this many times the largest upload.
_MAX_EXPANSION = 8


def list_images(
    ctx: Context, caller: Caller, *, framework: str | None, vendor: str | None, scenario: str | None
) -> Page[CatalogImage]:
    need = Need(framework, (scenario,) if scenario else (), frozenset({vendor} - {"cpu"} if vendor else ()))
    with ctx.db.read() as session:
        return _fitting(caller, usable_images(session, visible_tenant(caller)), need)


def offered_images(ctx: Context, caller: Caller, data: object) -> Page[CatalogImage]:
    spec, nodes = parse_spec(with_algorithm(ctx, caller, data)), ctx.nodes()
    with ctx.db.read() as session:
        plan = plan_job(ctx, session, caller, named_project(session, caller, spec.project).id, spec, nodes)
        return _fitting(caller, usable_images(session, caller.tenant), need_of_plan(session, plan))


def get_image(ctx: Context, caller: Caller, reference: str) -> CatalogImage:
    with ctx.db.read() as session:
        return _view(caller, _find(session, caller, reference))


def add_image(ctx: Context, caller: Caller, body: object) -> CatalogImage:
    """A version keeps the content that it was added with, even if the registry's tag moves on."""
    require(caller, Role.MEMBER, "add images")
    request = parse_input(NewImage, body)
    if request.platform:
        require(caller, Role.ADMIN, "add base images of the platform")
    scope = PLATFORM if request.platform else caller.tenant
    with ctx.db.read() as session:
        _check_name(session, scope, request)
        project_id = named_project(session, caller, request.project).id
    row = ImageRow(
        tenant_id=caller.tenant_id,
        project_id=project_id,
        owner_id=caller.user_id,
        scope=scope,
        name=request.name,
        version=request.version,
        registry_secret=request.registry_secret,
        settings=request.model_dump(mode="json", include=set(ImageSettings.model_fields)),
        created_at=ctx.clock(),
    )
    if request.archive is None:
        _take_address(ctx, caller, row, request.address or "")
    with _checked_archive(ctx, caller, row, request.archive) as draft, ctx.db.write() as session:
        _check_name(session, scope, request)
        if draft is not None:  # under the writers' lock, since a deletion may be removing the same file
            os.replace(draft, archive_file(ctx, str(row.digest)))
        session.add(row)
        session.flush()
        _audit(ctx, session, caller, "image.add", row, row.address or "an archive")
        return _view(caller, row)


def update_image(ctx: Context, caller: Caller, reference: str, changes: object) -> CatalogImage:
    """Keys that are left out stay, and a null restores the default."""
    with ctx.db.write() as session:
        row = _find(session, caller, reference)
        _require_keeper(caller, row, "change")
        if not isinstance(changes, Mapping):
            raise InvalidInput("Send the settings to change as a JSON object.")
        row.settings = parse_input(ImageSettings, {**row.settings, **changes}).model_dump(mode="json")
        _audit(ctx, session, caller, "image.update", row, json.dumps(changes))
        return _view(caller, row)


def delete_image(ctx: Context, caller: Caller, reference: str) -> CatalogImage:
    with ctx.db.write() as session:
        row = _find(session, caller, reference)
        _require_keeper(caller, row, "delete")
        view = _view(caller, row)
        if not reference.endswith(f":{row.version}"):
            raise InvalidInput(f"Name the version to delete, as in {view.reference}.", field="image")
        if view.reference in references_in_use(session):
            raise Conflict(f"A job that has not ended uses {view.reference}. Wait for it, or stop it.", code="in_use")
        _audit(ctx, session, caller, "image.delete", row)
        session.delete(row)
    remove_unused_archives(ctx)
    return view


def remove_unused_archives(ctx: Context) -> None:
    with ctx.db.write() as session:
        digests = session.scalars(select(ImageRow.digest).where(ImageRow.address.is_(None)))
        for file in set(ctx.home.images.glob("*.tar")) - {archive_file(ctx, str(digest)) for digest in digests}:
            file.unlink()


def _fitting(caller: Caller, rows: list[ImageRow], need: Need) -> Page[CatalogImage]:
    return Page[CatalogImage](items=[_view(caller, row) for row in rows if misfit(settings_of(row), need) is None])


def _check_name(session: Session, scope: str, request: NewImage) -> None:
    if scope != PLATFORM and look_up(session, request.name, PLATFORM) is not None:
        message = f"name: the platform has a base image {request.name!r}, which would hide this one. Choose another."
        raise Conflict(message, code="name_taken", field="name")
    same = (ImageRow.scope == scope, ImageRow.name == request.name, ImageRow.version == request.version)
    if (row := session.scalar(select(ImageRow).where(*same))) is not None:
        message = f"There is already an image {reference_of(row)}. Give this one another version, or delete that one."
        raise Conflict(message, code="name_taken", field="version")


def _take_address(ctx: Context, caller: Caller, row: ImageRow, address: str) -> None:
    with ctx.db.read() as session:
        with about("address"):
            source = locate(session, address, caller.tenant, is_admin=caller.role is Role.ADMIN)
        owner = {"owner_id": row.owner_id, "project_id": row.project_id}
        source = replace(source, credentials=read_credentials(ctx, session, row.registry_secret, **owner))
    with about("address"):
        row.address, row.digest = str(source.address), source.digest()


@contextmanager
def _checked_archive(ctx: Context, caller: Caller, row: ImageRow, upload: str | None) -> Iterator[Path | None]:
    if upload is None:
        yield None
        return
    if (source := ctx.blobs(caller.tenant_id).find(upload)) is None:
        raise InvalidInput(f"archive: upload the file first, to /api/v1/blobs/{upload}.", field="archive")
    with draft_folder(ctx.home.images) as folder:
        if source.stat().st_size > (free := shutil.disk_usage(folder).free):
            message = f"archive: the server's disk has only {describe_size(free)} free. Make room."
            raise TooLarge(message, field="archive")
        draft = folder / "image"
        row.digest = rewrite_archive(source, draft, _MAX_EXPANSION * ctx.settings.max_upload_size)
        row.size_bytes = draft.stat().st_size
        make_durable(draft)
        yield draft


def _find(session: Session, caller: Caller, reference: str) -> ImageRow:
    if (row := look_up(session, reference, caller.tenant, sees_all=caller.role is Role.ADMIN)) is None:
        message = f"There is no image {reference[:100]!r}. `trainshed image list` shows them."
        raise NotFound(message, code="unknown_image")
    return row


def _require_keeper(caller: Caller, row: ImageRow, verb: str) -> None:
    if row.scope == PLATFORM:
        require(caller, Role.ADMIN, f"{verb} base images of the platform")
    elif visible_tenant(caller) not in (None, row.scope):
        raise Forbidden(f"You may not {verb} an image that another tenant shares.", code="not_owner")
    require_owner(caller, row.owner_id, f"{verb} an image")


def _audit(ctx: Context, session: Session, caller: Caller, action: str, row: ImageRow, detail: str = "") -> None:
    tenant_id = None if row.scope == PLATFORM else row.tenant_id
    audit(ctx, session, caller, action, reference_of(row), tenant_id=tenant_id, detail=detail)


def _view(caller: Caller, row: ImageRow) -> CatalogImage:
    stored: dict[str, Any] = {key: getattr(row, key) for key in ("name", "version", "address", "digest", "size_bytes")}
    return CatalogImage(
        reference=reference_of(row),
        tenant=row.scope or None,
        owner=row.owner.name if visible_tenant(caller) in (None, row.scope) else None,
        created_at=moment(row.created_at),
        **stored,
        **settings_of(row).model_dump() | ({"share": "all"} if row.scope == PLATFORM else {}),
    )
