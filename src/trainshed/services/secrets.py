"""Secrets: personal, or shared with a project. A value leaves here only for a job that is being started."""

import shlex
from collections.abc import Iterable

from sqlalchemy import or_, select
from sqlalchemy.orm import Session

from trainshed.db.people import ProjectRow, SecretRow
from trainshed.db.resources import EntryRow
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.permissions import require, require_owner
from trainshed.services.projects import find_project
from trainshed.services.secret_key import SecretKey, create_key
from trainshed.services.views import moment
from trainshed.spec.errors import InvalidInput, NotFound, Unavailable
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role
from trainshed.spec.secret import Secret, SecretValue


def set_secret(ctx: Context, caller: Caller, name: str, project: str | None, request: SecretValue) -> Secret:
    with ctx.db.write() as session:
        project_id = None if project is None else find_project(session, caller, project).id
        require(caller, Role.MEMBER, "set secrets")
        row = _look_up(session, caller, name, project_id)
        if row is None:
            user_id = caller.user_id if project_id is None else None
            row = SecretRow(name=name, user_id=user_id, project_id=project_id, owner_id=caller.user_id)
        require_owner(caller, row.owner_id, "change a secret")
        row.encrypted = key_for_encrypting(ctx, session).encrypt(request.value, _label(row))
        row.updated_at = ctx.clock()
        session.add(row)
        session.flush()
        _audit(ctx, session, caller, "secret.set", row)
        return _view(row)


def list_secrets(ctx: Context, caller: Caller, project: str | None) -> Page[Secret]:
    """The caller's own and those of the tenant's projects; with `project`, only that project's."""
    query = select(SecretRow).outerjoin(SecretRow.project).order_by(SecretRow.name, SecretRow.id)
    with ctx.db.read() as session:
        if project is None:
            query = query.where(or_(SecretRow.user_id == caller.user_id, ProjectRow.tenant_id == caller.tenant_id))
        else:
            query = query.where(SecretRow.project_id == find_project(session, caller, project).id)
        return Page[Secret](items=[_view(row) for row in session.scalars(query)])


def delete_secret(ctx: Context, caller: Caller, name: str, project: str | None) -> Secret:
    with ctx.db.write() as session:
        row = _look_up(session, caller, name, None if project is None else find_project(session, caller, project).id)
        if row is None:
            whose = "You have no personal" if project is None else f"The project {project!r} has no"
            raise NotFound(f"{whose} secret {name!r}. `trainshed secret list` shows them all.", code="unknown_secret")
        require_owner(caller, row.owner_id, "delete a secret")
        view = _view(row)
        _audit(ctx, session, caller, "secret.delete", row)
        session.delete(row)
    return view


def check_secrets(session: Session, *, owner_id: int, project_id: int, names: Iterable[str]) -> None:
    """Raises InvalidInput unless a job of that owner, in that project, can be given each of them."""
    _resolve(session, owner_id, project_id, names)


def reveal_secrets(
    ctx: Context, session: Session, *, owner_id: int, project_id: int, names: Iterable[str]
) -> dict[str, str]:
    """Values by name. Raises as `check_secrets` does, or Unavailable if the key is lost."""
    values = {}
    for name, row in _resolve(session, owner_id, project_id, names).items():
        value = SecretKey(ctx.home.secret_key_file).decrypt(row.encrypted, _label(row))
        if value is None:
            command = f"trainshed secret set {name}" + (f" --project {row.project.name}" if row.project else "")
            message = f"The secret {name!r} was not stored under the server's present key. Set it again: {command}"
            raise Unavailable(message, code="secret_key_lost", field="secrets")
        values[name] = value
    return values


def key_for_encrypting(ctx: Context, session: Session) -> SecretKey:
    users = (select(SecretRow.id), select(EntryRow.id).where(EntryRow.encrypted.is_not(None)))
    create_key(ctx.home.secret_key_file, has_secrets=any(session.scalar(query.limit(1)) for query in users))
    return SecretKey(ctx.home.secret_key_file)


def _resolve(session: Session, owner_id: int, project_id: int, names: Iterable[str]) -> dict[str, SecretRow]:
    wanted = list(names)
    if not wanted:
        return {}
    query = select(SecretRow).where(or_(SecretRow.user_id == owner_id, SecretRow.project_id == project_id))
    personal_last = sorted(session.scalars(query), key=lambda row: row.user_id is not None)
    rows = {row.name: row for row in personal_last}
    for name in wanted:
        if name not in rows:
            project = session.get_one(ProjectRow, project_id).name
            message = (
                f"secrets: there is no secret {name[:100]!r}, either personal or in the project {project!r}. "
                f"Set it with `trainshed secret set {shlex.quote(name[:100])}`."
            )
            raise InvalidInput(message, code="unknown_secret", field="secrets")
    return {name: rows[name] for name in wanted}


def _look_up(session: Session, caller: Caller, name: str, project_id: int | None) -> SecretRow | None:
    scope = SecretRow.user_id == caller.user_id if project_id is None else SecretRow.project_id == project_id
    return session.scalar(select(SecretRow).where(scope, SecretRow.name == name))


def _label(row: SecretRow) -> str:
    return f"user/{row.user_id}/{row.name}" if row.project_id is None else f"project/{row.project_id}/{row.name}"


def _audit(ctx: Context, session: Session, caller: Caller, action: str, row: SecretRow) -> None:
    # A personal secret stays with its user's tenant, whichever one an administrator is acting in.
    tenant_id = (row.project or row.owner).tenant_id
    detail = f"in project {row.project.name}" if row.project else "personal"
    audit(ctx, session, caller, action, row.name, tenant_id=tenant_id, detail=detail)


def _view(row: SecretRow) -> Secret:
    project = row.project.name if row.project else None
    return Secret(name=row.name, project=project, owner=row.owner.name, updated_at=moment(row.updated_at))
