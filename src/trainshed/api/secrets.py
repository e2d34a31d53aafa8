"""Secrets. No route answers with a value."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import secrets
from trainshed.spec.confidential import parse_confidential
from trainshed.spec.project import ProjectName
from trainshed.spec.replies import Page
from trainshed.spec.secret import Secret, SecretName, SecretValue

router = APIRouter(prefix="/secrets", tags=["secrets"], route_class=DEFERRED)


@router.put("/{secret}", openapi_extra=json_body(SecretValue))
def set_secret(ctx: Ctx, caller: Who, secret: SecretName, body: JsonBody, project: ProjectName | None = None) -> Secret:
    """Personal, unless it is shared with `project`."""
    return secrets.set_secret(ctx, caller, secret, project, parse_confidential(SecretValue, body))


@router.get("")
def list_secrets(ctx: Ctx, caller: Who, project: ProjectName | None = None) -> Page[Secret]:
    """The caller's own and those of the tenant's projects; with `project`, only that project's."""
    return secrets.list_secrets(ctx, caller, project)


@router.delete("/{secret}")
def delete_secret(ctx: Ctx, caller: Who, secret: SecretName, project: ProjectName | None = None) -> Secret:
    """The caller's own, or that of `project`."""
    return secrets.delete_secret(ctx, caller, secret, project)
