"""Puts the routes together."""

from typing import Any

from fastapi import APIRouter, Depends, FastAPI

from trainshed.api import (
    account,
    algorithms,
    audit,
    blobs,
    catalog,
    checkpoints,
    comparison,
    datasets,
    images,
    inference,
    jobs,
    judges,
    login,
    logs,
    models,
    monitoring,
    nodes,
    openai_chat,
    outputs,
    policies,
    projects,
    reports,
    secrets,
    server,
    stacks,
    tenants,
    tensorboards,
    terminal,
    tokens,
    topics,
    usage,
    users,
)
from trainshed.api.deferred import include
from trainshed.api.errors import handle_errors
from trainshed.api.requests import identify
from trainshed.api.schemas import describe_api
from trainshed.api.tidy import TidyAddress
from trainshed.services.context import Context
from trainshed.spec.errors import RateLimited
from trainshed.spec.replies import ErrorReply
from trainshed.version import __version__


def bare_app(ctx: Context) -> FastAPI:
    # FastAPI's documentation pages are off because they load scripts from other hosts.
    app = FastAPI(
        title="Trainshed",
        version=__version__,
        openapi_url=None,
        generate_unique_id_function=lambda route: route.name,
        telemetry={"tracing": False, "metrics": False, "logs": False, "auto_configure": False},
    )
    app.state.ctx = ctx
    app.add_middleware(monitoring.CountRequests)
    app.add_middleware(TidyAddress)
    handle_errors(app)
    return app


def create_app(ctx: Context) -> FastAPI:
    app = bare_app(ctx)
    app.exception_handler(RateLimited)(login.ask_to_wait)

    # The credential is demanded here, once, so that no route can forget it.
    api = APIRouter(
        prefix="/api/v1",
        dependencies=[Depends(identify)],
        responses={
            "4XX": {"model": ErrorReply, "description": "The request was refused."},
            "5XX": {"model": ErrorReply, "description": "The server, or something that it depends on, failed."},
        },
    )
    work, resources = (blobs, datasets, jobs, logs, outputs, reports), (catalog, images, nodes, policies)
    for module in (algorithms, checkpoints, comparison):
        include(api, module.router)
    for module in (account, *work, *resources, tenants, projects, users, tokens, secrets, audit):
        include(api, module.router)
    for module in (models, usage, stacks, tensorboards, topics, server, inference, openai_chat, judges):
        include(api, module.router)
    include(app.router, api)
    app.include_router(terminal.router, prefix=api.prefix)
    app.include_router(monitoring.router)
    app.include_router(login.router, prefix=api.prefix, responses=api.responses)

    # Open to all: it is the same on every server, and tools fetch it before they are given a token.
    @app.get("/api/v1/openapi.json", include_in_schema=False)
    def openapi() -> dict[str, Any]:
        return describe_api(app)

    return app
