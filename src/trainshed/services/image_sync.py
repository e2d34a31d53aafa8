"""Makes the platform's base images those of a registry."""

import re
from contextlib import closing

from sqlalchemy import select

from trainshed.db.images import PLATFORM, ImageRow
from trainshed.images.registry import Registry
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.entries import usable_entry
from trainshed.services.image_lookup import reference_of, references_in_use
from trainshed.services.permissions import require
from trainshed.services.projects import named_project
from trainshed.services.registries import connect, read_credentials
from trainshed.spec.catalog import RegistrySpec
from trainshed.spec.errors import InvalidInput
from trainshed.spec.image import ImageSettings, ImageSync, ImageTags, SyncResult
from trainshed.spec.image_address import Address
from trainshed.spec.parse import parse_input
from trainshed.spec.roles import Role

#: Signatures and attestations are stored as tags of the image that they are about.
_NOT_AN_IMAGE = re.compile(r"sha256-[0-9a-f]{64}(\..*)?")


def sync_images(ctx: Context, caller: Caller, body: object) -> SyncResult:
    """All or nothing. Images keep the tags that an administrator gave them, and those added singly are left alone."""
    require(caller, Role.ADMIN, "sync images")
    request = parse_input(ImageSync, body)
    with ctx.db.read() as session:
        registry = usable_entry(session, RegistrySpec, request.registry, None, "registry")
        owner = {"owner_id": caller.user_id, "project_id": named_project(session, caller, request.project).id}
        credentials = read_credentials(ctx, session, request.registry_secret, **owner)
    if registry.tenants:
        message = f"registry: {registry.name!r} is only for some tenants, and base images are for all. Use `image add`."
        raise InvalidInput(message, field="registry")
    with closing(connect(registry, credentials)) as client:
        found = _read_registry(client, registry.address, request.repositories)

    settings = ImageSettings(**request.model_dump(include=set(ImageTags.model_fields))).model_dump(mode="json")
    result = SyncResult(added=[], updated=[], removed=[], unchanged=0, skipped=[])
    with ctx.db.write() as session:
        rows = {reference_of(row): row for row in session.scalars(select(ImageRow).where(ImageRow.scope == PLATFORM))}
        for name, digest in found.items():
            if (row := rows.pop(str(name), None)) is None:
                row = ImageRow(scope=PLATFORM, name=name.repository, version=name.tag, synced_from=registry.name)
                row.settings, row.created_at = settings, ctx.clock()
                result.added.append(str(name))
            elif row.synced_from != registry.name:
                result.skipped.append(f"{name}: the catalogue has this name from another source")
                continue
            elif row.digest != digest:
                result.updated.append(str(name))
            row.address, row.digest = str(name.under(registry.address)), digest
            row.tenant_id, row.owner_id, row.project_id = caller.tenant_id, owner["owner_id"], owner["project_id"]
            row.registry_secret = request.registry_secret
            session.add(row)
        unchanged = len(found) - len(result.added) - len(result.updated) - len(result.skipped)

        in_use = references_in_use(session)
        for reference, row in rows.items():
            if row.synced_from == registry.name and (not request.repositories or row.name in request.repositories):
                if reference in in_use:
                    result.skipped.append(f"{reference}: it has left the registry, and stays while a job uses it")
                else:
                    session.delete(row)
                    result.removed.append(reference)
        counts = f"{len(result.added)} added, {len(result.updated)} updated, {len(result.removed)} removed"
        audit(ctx, session, caller, "image.sync", registry.name, tenant_id=None, detail=counts)
    return result.model_copy(update={"unchanged": unchanged})


def _read_registry(client: Registry, registry: str, repositories: list[str]) -> dict[Address, str]:
    """Digests by short name."""
    prefix = f"{registry}/".partition("/")[2]
    found = {}
    for repository in repositories or [r.removeprefix(prefix) for r in client.repositories() if r.startswith(prefix)]:
        try:
            tags = client.tags(prefix + repository)
        except InvalidInput as error:
            if repositories or error.code != "image_not_found":
                raise
            continue  # a registry goes on listing a repository whose images were all deleted
        for tag in sorted(tags, key=_version_order):
            name = Address(None, repository, tag)
            whole = name.under(registry)
            if Address.parse(str(whole)) == whole and not _NOT_AN_IMAGE.fullmatch(tag):
                found[name] = client.digest(whole)
    return found


def _version_order(tag: str) -> list[tuple[int, str]]:
    """So that 2.10 is added after 2.9, and is what the name alone means."""
    return [(int(part), "") if part.isdecimal() else (-1, part) for part in re.findall(r"[0-9]+|[^0-9]+", tag)]
