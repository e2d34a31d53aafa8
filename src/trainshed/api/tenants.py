"""Tenants."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import tenants
from trainshed.spec.parse import parse_input
from trainshed.spec.replies import Page
from trainshed.spec.tenant import Tenant, TenantCreation

router = APIRouter(prefix="/tenants", tags=["tenants"], route_class=DEFERRED)


@router.post("", status_code=201, openapi_extra=json_body(TenantCreation))
def create_tenant(ctx: Ctx, caller: Who, body: JsonBody) -> Tenant:
    """It starts with a project called `default`."""
    return tenants.create_tenant(ctx, caller, parse_input(TenantCreation, body))


@router.get("")
def list_tenants(ctx: Ctx, caller: Who) -> Page[Tenant]:
    """All of them for an administrator; for anyone else, their own."""
    return tenants.list_tenants(ctx, caller)
