"""Tidies a request's address before any route sees it."""

from starlette.types import ASGIApp, Receive, Scope, Send


class TidyAddress:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] in ("http", "websocket"):
            # `?status=&limit=`, as a form or a template leaves it, means the defaults.
            query = b"&".join(pair for pair in scope["query_string"].split(b"&") if pair.partition(b"=")[2])
            # No name holds a NUL, and PostgreSQL cannot even be asked for one.
            scope = {
                **scope,
                "path": scope["path"].replace("\0", "\ufffd"),
                "query_string": query.replace(b"%00", b"%EF%BF%BD"),
            }
        await self._app(scope, receive, send)
