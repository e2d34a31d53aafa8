"""Routes that are built when they are first asked for.

FastAPI makes the validators and serializers of a route where it is declared, and again for the router that includes
it. A server uses few of its routes, and would pay for all of them in its start and in its memory.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, cast

from fastapi import APIRouter
from fastapi.routing import APIRoute
from starlette.routing import BaseRoute, Match, compile_path
from starlette.types import Receive, Scope, Send


class _Deferred(BaseRoute):
    """No subclass of APIRoute, since FastAPI looks into each of those as it starts."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        del options["dependency_overrides_provider"]
        self.path, self.endpoint, self.options = path, endpoint, options

    @cached_property
    def built(self) -> APIRoute:
        return APIRoute(self.path, self.endpoint, **self.options)

    @cached_property
    def _matches_path(self) -> Callable[[str], object]:
        return compile_path(self.path)[0].match

    def matches(self, scope: Scope) -> tuple[Match, Scope]:
        path = scope["path"]
        if path.startswith(self.path.partition("{")[0]) and self._matches_path(path):
            return self.built.matches(scope)
        return Match.NONE, {}

    async def handle(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self.built.handle(scope, receive, send)


#: For the `route_class` of a router, which must then be included with `include`.
DEFERRED = cast("type[APIRoute]", _Deferred)


def include(parent: APIRouter, child: APIRouter) -> None:
    """As `include_router`, and the routes stay deferred."""
    for route in child.routes:
        if isinstance(route, _Deferred):
            parent.add_api_route(route.path, route.endpoint, route_class_override=DEFERRED, **route.options)
        else:
            parent.include_router(APIRouter(routes=[route]))


def built_routes(router: APIRouter) -> list[BaseRoute]:
    return [route.built if isinstance(route, _Deferred) else route for route in router.routes]
