"""Policies."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import policies
from trainshed.spec.policy import Policy, PolicySpec
from trainshed.spec.replies import Page

router = APIRouter(prefix="/policies", tags=["policies"], route_class=DEFERRED)


@router.get("")
def list_policies(ctx: Ctx, caller: Who) -> Page[Policy]:
    return policies.list_policies(ctx, caller)


@router.patch("/{tenant}", openapi_extra=json_body(PolicySpec))
def update_policy(ctx: Ctx, caller: Who, tenant: str, body: JsonBody, project: str | None = None) -> Policy:
    """Changes the tenant's policy, or that of one of its projects. Keys left out stay, and a null removes one."""
    return policies.update_policy(ctx, caller, tenant, project, body)
