"""Algorithms: a tenant's saved job templates, in immutable, numbered versions."""

from collections.abc import Sequence

from sqlalchemy import Select, func, select
from sqlalchemy.orm import Session

from trainshed.db.algorithms import AlgorithmRow
from trainshed.services.audit import audit
from trainshed.services.checks import check_files
from trainshed.services.context import Caller, Context
from trainshed.services.entries import usable_entry
from trainshed.services.permissions import require, require_owner
from trainshed.services.views import moment
from trainshed.spec.algorithms import Algorithm, AlgorithmCreation, parse_template
from trainshed.spec.catalog import FlavorSpec
from trainshed.spec.errors import NotFound
from trainshed.spec.fields import is_digest
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role


def create_algorithm(ctx: Context, caller: Caller, body: object) -> Algorithm:
    """What equals the caller's own newest version gives that version, so a request that is sent again adds nothing."""
    require(caller, Role.MEMBER, "save algorithms")
    request = parse_input(AlgorithmCreation, body)
    spec = parse_template(request.template)
    check_files(ctx, caller, spec)
    template = {key: value for key, value in request.template.items() if value is not None} | {"kind": spec.kind}
    content = request.model_dump(exclude={"template"}) | {"template": template}
    content |= {"owner_id": caller.user_id, "trusted": caller.role is Role.ADMIN}
    with ctx.db.write() as session:
        if is_digest(template.get("code", "")):
            ctx.blobs(caller.tenant_id).keep(template["code"])
        for flavor in request.flavors:
            usable_entry(session, FlavorSpec, flavor, caller.tenant, "flavors")
        versions = session.scalars(_versions(caller, request.name)).all()
        if versions:
            # Jobs that name no version run the newest, with their own submitter's secrets.
            require_owner(caller, versions[-1].owner_id, "add a version to an algorithm")
        row = next((version for version in versions if version.deleted_at is None), None)
        if row is None or any(getattr(row, key) != value for key, value in content.items()):
            row = AlgorithmRow(**content, tenant_id=caller.tenant_id, version=len(versions) + 1, created_at=ctx.clock())
            session.add(row)
            session.flush()
            audit(ctx, session, caller, "algorithm.create", row.reference, tenant_id=row.tenant_id)
        return _view(row)


def list_algorithms(ctx: Context, caller: Caller, name: str | None) -> Page[Algorithm]:
    """The newest version of each; or, with a `name`, all its versions, newest first."""
    with ctx.db.read() as session:
        if name is not None:
            return Page[Algorithm](items=[_view(row) for row in _find_all(session, caller, name)])
        newest = select(func.max(AlgorithmRow.id)).filter_by(tenant_id=caller.tenant_id, deleted_at=None)
        query = select(AlgorithmRow).where(AlgorithmRow.id.in_(newest.group_by(AlgorithmRow.name)))
        return Page[Algorithm](items=[_view(row) for row in session.scalars(query.order_by(AlgorithmRow.name))])


def get_algorithm(ctx: Context, caller: Caller, reference: str) -> Algorithm:
    with ctx.db.read() as session:
        return _view(find_algorithm(session, caller, reference))


def delete_algorithm(ctx: Context, caller: Caller, reference: str) -> Page[Algorithm]:
    """One version, or all. Jobs hold their whole spec, so they run on and can be resubmitted."""
    with ctx.db.write() as session:
        rows = _find_all(session, caller, reference)
        require_owner(
            caller, session.scalars(_versions(caller, rows[0].name)).all()[-1].owner_id, "delete an algorithm"
        )
        for row in rows:
            row.deleted_at = ctx.clock()
        audit(ctx, session, caller, "algorithm.delete", reference, tenant_id=caller.tenant_id)
        return Page[Algorithm](items=[_view(row) for row in rows])


def find_algorithm(session: Session, caller: Caller, reference: str) -> AlgorithmRow:
    """By NAME@VERSION, or the newest version of NAME."""
    return _find_all(session, caller, reference)[0]


def pinned_algorithm(session: Session, caller: Caller, reference: str) -> AlgorithmRow | None:
    """The version that a job's spec names, even if it has been deleted since."""
    name, _, version = reference.partition("@")
    return session.scalar(_versions(caller, name).filter_by(version=int(version)))


def _find_all(session: Session, caller: Caller, reference: str) -> Sequence[AlgorithmRow]:
    name, _, version = reference.partition("@")
    rows = session.scalars(_versions(caller, name).filter_by(deleted_at=None)).all()
    if not rows:
        message = f"There is no algorithm {name!r}. `trainshed algorithm list` shows the algorithms."
        raise NotFound(message, code="unknown_algorithm")
    if chosen := [row for row in rows if not version or row.version == int(version)]:
        return chosen
    message = f"Algorithm {name!r} has no version {version}. Its newest is {rows[0].version}."
    raise NotFound(message, code="unknown_algorithm")


def _versions(caller: Caller, name: str) -> Select[AlgorithmRow]:
    return select(AlgorithmRow).filter_by(tenant_id=caller.tenant_id, name=name).order_by(AlgorithmRow.version.desc())


def _view(row: AlgorithmRow) -> Algorithm:
    linked = {"owner": row.owner.name, "created_at": moment(row.created_at)}
    return Algorithm(**{name: getattr(row, name) for name in Algorithm.model_fields if name not in linked}, **linked)
