"""Reads the image catalogue."""

from pathlib import Path

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.images import PLATFORM, ImageRow
from trainshed.db.jobs import JobRow
from trainshed.services.context import Context
from trainshed.spec.fields import STORED
from trainshed.spec.image import TENANT_SEPARATOR, ImageSettings
from trainshed.spec.status import ENDED


def reference_of(row: ImageRow) -> str:
    return ("" if row.scope == PLATFORM else row.scope + TENANT_SEPARATOR) + f"{row.name}:{row.version}"


def settings_of(row: ImageRow) -> ImageSettings:
    return ImageSettings.model_validate(row.settings, context=STORED)


def archive_file(ctx: Context, image_id: str) -> Path:
    return ctx.home.images / f"{image_id.removeprefix('sha256:')}.tar"


def usable_images(session: Session, tenant: str | None) -> list[ImageRow]:
    """The platform's, the tenant's own, and those that others share. Without a tenant, all."""
    rows = session.scalars(select(ImageRow).order_by(ImageRow.scope, ImageRow.name, ImageRow.id))
    return [row for row in rows if _may_use(row, tenant)]


def look_up(session: Session, reference: str, tenant: str, *, sees_all: bool = False) -> ImageRow | None:
    """[TENANT::]NAME[:VERSION]. Without a version, `latest` if there is one, and else the one added last.

    Another tenant's image is found only with its tenant, so that sharing one never changes what a name means.
    """
    scope, _, rest = reference.rpartition(TENANT_SEPARATOR)
    name, _, version = rest.partition(":")
    for each in [scope] if scope else [PLATFORM, tenant]:
        query = select(ImageRow).where(ImageRow.scope == each, ImageRow.name == name)
        rows = session.scalars(query.where(ImageRow.version == version) if version else query)
        if found := [row for row in rows if _may_use(row, None if sees_all else tenant)]:
            return max(found, key=lambda row: (row.version == "latest", row.id))
    return None


def references_in_use(session: Session) -> set[str]:
    specs = session.scalars(select(JobRow.spec).where(JobRow.status.not_in(ENDED)))
    return {spec["image"] for spec in specs if "image" in spec}


def _may_use(row: ImageRow, tenant: str | None) -> bool:
    return tenant is None or row.scope in (PLATFORM, tenant) or row.settings["share"] == "all"
