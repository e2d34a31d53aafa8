"""Nodes."""

from fastapi import APIRouter

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, JsonBody, Who
from trainshed.api.schemas import json_body
from trainshed.services import nodes
from trainshed.spec.node import NodeChange, NodeStatus
from trainshed.spec.replies import Page

router = APIRouter(prefix="/nodes", tags=["nodes"], route_class=DEFERRED)


@router.get("")
def list_nodes(ctx: Ctx, caller: Who) -> Page[NodeStatus]:
    """Those in the pools that the caller's tenant may use."""
    return nodes.list_nodes(ctx, caller)


@router.get("/{name}")
def get_node(ctx: Ctx, caller: Who, name: str) -> NodeStatus:
    return nodes.get_node(ctx, caller, name)


@router.patch("/{name}", openapi_extra=json_body(NodeChange))
def update_node(ctx: Ctx, caller: Who, name: str, body: JsonBody) -> NodeStatus:
    """Cordons or drains a node, moves it to another pool, sets its scenario, or reserves and reclaims its GPUs."""
    return nodes.update_node(ctx, caller, name, body)
