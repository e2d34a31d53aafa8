"""A job's `image`: what it names at submission, and what is pulled or loaded when an attempt starts."""

from contextlib import suppress
from dataclasses import replace

from sqlalchemy.orm import Session

from trainshed.db.images import PLATFORM, ImageRow
from trainshed.db.jobs import JobRow
from trainshed.images.fit import Need, misfit, need_of
from trainshed.launch.model import Image
from trainshed.services.context import Caller, Context
from trainshed.services.entries import entries
from trainshed.services.field_errors import about
from trainshed.services.image_lookup import archive_file, look_up, reference_of, settings_of, usable_images
from trainshed.services.planning import Plan
from trainshed.services.registries import Source, locate, read_credentials
from trainshed.spec.catalog import QueueSpec
from trainshed.spec.errors import InvalidInput, Unavailable
from trainshed.spec.image import TENANT_SEPARATOR
from trainshed.spec.parse import JobSpec
from trainshed.spec.roles import Role

_SUBMISSION_PATIENCE_SECONDS = 5
_MAX_OFFERED = 5


def need_of_plan(session: Session, plan: Plan) -> Need:
    pool = plan.request.pool or entries(session, QueueSpec)[plan.request.queue].pool
    present = {node.vendor for node in plan.idle_cluster.nodes if node.vendor and pool in (None, node.pool)}
    choices = ([demand.vendor] if demand.vendor else present for demand in plan.request.gang if demand.gpus)
    return need_of(plan.spec, frozenset(vendor.lower() for each in choices for vendor in each))


def pin_image(session: Session, caller: Caller, plan: Plan) -> Plan:
    """A name in the catalogue gets its tenant and version, and a short address its registry."""
    if (name := plan.spec.image) is None:
        return plan
    with about("image"):
        if (row := _in_catalogue(session, name, caller.tenant)) is None:
            pinned = str(locate(session, name, caller.tenant, is_admin=caller.role is Role.ADMIN).address)
        else:
            _check_fit(session, caller.tenant, row, need_of_plan(session, plan))
            pinned = reference_of(row)
    return replace(plan, spec=plan.spec.model_copy(update={"image": pinned}))


def check_pullable(ctx: Context, caller: Caller, spec: JobSpec, project_id: int) -> None:
    """Refuses an address that its registry refuses. One that does not answer may do so by the time the job starts."""
    if spec.image is None:
        return
    with ctx.db.read() as session:
        if look_up(session, spec.image, caller.tenant) is not None:
            return
        source = locate(session, spec.image, caller.tenant, is_admin=caller.role is Role.ADMIN)
        keys = read_credentials(ctx, session, spec.registry_secret, owner_id=caller.user_id, project_id=project_id)
    with about("image"), suppress(Unavailable):
        replace(source, credentials=keys).digest(_SUBMISSION_PATIENCE_SECONDS)


def image_to_run(ctx: Context, session: Session, job: JobRow, spec: JobSpec, role: Role) -> Image | None:
    if spec.image is None:
        return None
    with about("image"):
        row = _in_catalogue(session, spec.image, job.tenant.name)
        source = None if row else locate(session, spec.image, job.tenant.name, is_admin=role is Role.ADMIN)
    keys = read_credentials(ctx, session, spec.registry_secret, owner_id=job.owner_id, project_id=job.project_id)
    if row is not None:
        image = _from_catalogue(ctx, session, row, keys)
    else:
        assert source is not None
        image = _pulled(replace(source, credentials=keys), may_use_local=source.registry is None)
    return replace(image, pull_timeout_seconds=ctx.settings.image_pull_timeout.total_seconds())


def _in_catalogue(session: Session, name: str, tenant: str) -> ImageRow | None:
    """None for an address."""
    if (row := look_up(session, name, tenant)) is not None:
        return row
    if (other := look_up(session, name.rpartition(":")[0], tenant)) is not None and "/" not in name.rpartition(":")[2]:
        rows = usable_images(session, tenant)
        versions = ", ".join(each.version for each in rows if (each.scope, each.name) == (other.scope, other.name))
        raise InvalidInput(f"the catalogue has no {name}. Its versions are: {versions}.", code="unknown_image")
    if TENANT_SEPARATOR in name and not name.startswith("["):
        raise InvalidInput(f"the catalogue has no {name[:100]!r}. See `trainshed image list`.", code="unknown_image")
    return None


def _check_fit(session: Session, tenant: str, row: ImageRow, need: Need) -> None:
    if (problem := misfit(settings_of(row), need)) is not None:
        fitting = [reference_of(each) for each in usable_images(session, tenant) if not misfit(settings_of(each), need)]
        offer = f"These fit: {', '.join(fitting[:_MAX_OFFERED])}." if fitting else "No image in the catalogue fits."
        more = " `trainshed image list -f FILE` shows all." if len(fitting) > _MAX_OFFERED else ""
        raise InvalidInput(f"{reference_of(row)} {problem}. {offer}{more}", code="image_does_not_fit")


def _from_catalogue(ctx: Context, session: Session, row: ImageRow, keys: tuple[str, str] | None) -> Image:
    if row.address is None:
        return Image(str(row.digest), archive=archive_file(ctx, str(row.digest)), may_use_local=True)
    try:
        # Only an administrator can have added one that no registry was asked about.
        source = locate(session, row.address, None, is_admin=row.scope == PLATFORM or row.digest is None)
        owner = {"owner_id": row.owner_id, "project_id": row.project_id}
        keys = keys or read_credentials(ctx, session, row.registry_secret, **owner)
    except InvalidInput:
        lost = f"The registry or the registry secret of the image {reference_of(row)} has been removed."
        raise Unavailable(f"{lost} Ask whoever added it to add it again.") from None
    # Whoever added it could read it, so a copy of that very content may serve.
    address = source.address.pinned(row.digest) if row.digest else source.address
    return _pulled(Source(address, source.registry, keys), may_use_local=True)


def _pulled(source: Source, *, may_use_local: bool) -> Image:
    insecure = source.registry is not None and source.registry.insecure
    return Image(str(source.address), credentials=source.credentials, insecure=insecure, may_use_local=may_use_local)
