"""Projects: how a tenant groups its jobs, datasets and shared secrets."""

import shlex

from sqlalchemy import bindparam, exists, select
from sqlalchemy.orm import Session

from trainshed.db.people import ProjectRow
from trainshed.db.schema import METADATA
from trainshed.services.audit import audit
from trainshed.services.context import Caller, Context
from trainshed.services.permissions import require
from trainshed.spec.errors import Conflict, InvalidInput, NotFound
from trainshed.spec.fields import suggest
from trainshed.spec.project import DEFAULT_PROJECT, Project, ProjectChoice
from trainshed.spec.replies import Page
from trainshed.spec.roles import Role

#: Tables whose rows belong to a job, and so say nothing that "jobs" does not.
_PARTS_OF_JOBS = ("attempts", "events")
_BY_NAME = select(ProjectRow).where(ProjectRow.tenant_id == bindparam("tenant"), ProjectRow.name == bindparam("name"))


def create_project(ctx: Context, caller: Caller, request: ProjectChoice) -> Project:
    require(caller, Role.MANAGER, "create projects")
    with ctx.db.write() as session:
        if _look_up(session, caller, request.name):
            message = f"There is already a project {request.name!r}. Choose another name."
            raise Conflict(message, code="name_taken", field="name")
        session.add(ProjectRow(tenant_id=caller.tenant_id, name=request.name))
        audit(ctx, session, caller, "project.create", request.name, tenant_id=caller.tenant_id)
    return Project(name=request.name, tenant=caller.tenant)


def list_projects(ctx: Context, caller: Caller) -> Page[Project]:
    query = select(ProjectRow.name).where(ProjectRow.tenant_id == caller.tenant_id).order_by(ProjectRow.name)
    with ctx.db.read() as session:
        return Page[Project](items=[Project(name=name, tenant=caller.tenant) for name in session.scalars(query)])


def delete_project(ctx: Context, caller: Caller, name: str) -> Project:
    with ctx.db.write() as session:
        project = find_project(session, caller, name)
        require(caller, Role.MANAGER, "delete projects")
        if name == DEFAULT_PROJECT:
            message = f"The project {name!r} cannot be deleted: it takes whatever names no project."
            raise Conflict(message, code="default_project")
        if contents := _contents(session, project):
            message = f"The project {name!r} still has {' and '.join(contents)}. Only an empty one can be deleted."
            if "jobs" in contents:
                purge = f"trainshed job purge --all --project {shlex.quote(name)}"
                message += f" Jobs in the recycle bin count until they are purged: {purge}"
            raise Conflict(message, code="not_empty")
        session.delete(project)
        audit(ctx, session, caller, "project.delete", name, tenant_id=caller.tenant_id)
    return Project(name=name, tenant=caller.tenant)


def find_project(session: Session, caller: Caller, name: str) -> ProjectRow:
    project = _look_up(session, caller, name)
    if project is None:
        message = f"There is no project {name[:100]!r}. `trainshed project list` shows the projects."
        raise NotFound(message, code="unknown_project", field="project")
    return project


def named_project(session: Session, caller: Caller, name: str) -> ProjectRow:
    """For a name inside a request, which a wrong one makes invalid."""
    project = _look_up(session, caller, name)
    if project is None:
        names = session.scalars(select(ProjectRow.name).where(ProjectRow.tenant_id == caller.tenant_id))
        message = f"project: there is no project {name[:100]!r}. {suggest(name, names)}"
        raise InvalidInput(message, code="unknown_project", field="project")
    return project


def _look_up(session: Session, caller: Caller, name: str) -> ProjectRow | None:
    # PostgreSQL refuses to compare with a NUL.
    return None if "\0" in name else session.scalar(_BY_NAME, {"tenant": caller.tenant_id, "name": name})


def _contents(session: Session, project: ProjectRow) -> list[str]:
    """The tables that refer to it. They are read from the schema, so that a new one cannot be forgotten."""
    return sorted(
        table.name
        for table in METADATA.tables.values()
        for key in table.foreign_keys
        if key.column.table.name == ProjectRow.__tablename__
        and key.ondelete is None
        and table.name not in _PARTS_OF_JOBS
        and session.scalar(select(exists().where(key.parent == project.id)))
    )
