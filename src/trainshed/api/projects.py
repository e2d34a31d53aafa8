"""Projects."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import projects
from trainshed.spec.parse import parse_input
from trainshed.spec.project import Project, ProjectChoice, ProjectName
from trainshed.spec.replies import Page

router = APIRouter(prefix="/projects", tags=["projects"], route_class=DEFERRED)


@router.post("", status_code=201, openapi_extra=json_body(ProjectChoice))
def create_project(ctx: Ctx, caller: Who, body: JsonBody) -> Project:
    """In the caller's tenant."""
    return projects.create_project(ctx, caller, parse_input(ProjectChoice, body))


@router.get("")
def list_projects(ctx: Ctx, caller: Who) -> Page[Project]:
    """Those of the caller's tenant."""
    return projects.list_projects(ctx, caller)


@router.delete("/{project}")
def delete_project(ctx: Ctx, caller: Who, project: ProjectName) -> Project:
    """Only an empty one can be deleted."""
    return projects.delete_project(ctx, caller, project)
