"""What routes take from a request: the services' context, the caller, and a JSON body."""

import ipaddress
import json
from typing import Annotated, Any

from fastapi import Depends, Header, Query, Request, WebSocket
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

from trainshed.home import MACHINE_HEADER, machine_id
from trainshed.services.accounts import authenticate
from trainshed.services.context import Caller, Context
from trainshed.spec.errors import InvalidInput, TooLarge
from trainshed.spec.parse import MAX_DEPTH, MAX_SPEC_BYTES
from trainshed.spec.tenant import TENANT_HEADER

MAX_PAGE_SIZE = 1000

_MACHINE_ID = machine_id()
_PROXY_HEADERS = ("forwarded", "x-forwarded-for", "x-real-ip")


async def _context(request: Request) -> Context:
    ctx: Context = request.app.state.ctx
    return ctx


Ctx = Annotated[Context, Depends(_context)]


def identify(
    request: Request,
    ctx: Ctx,
    credentials: Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))],
    acting_in: Annotated[
        str | None, Header(alias=TENANT_HEADER, description="The tenant to act in, for administrators.")
    ] = None,
) -> Caller:
    token = credentials.credentials if credentials else None
    return authenticate(ctx, token, same_machine=_is_same_machine(request), tenant=acting_in)


def identify_socket(websocket: WebSocket) -> Caller:
    """As `identify`, which FastAPI can give only to HTTP routes."""
    scheme, _, token = websocket.headers.get("authorization", "").partition(" ")
    token = token.strip() if scheme.lower() == "bearer" else ""
    acting_in = websocket.headers.get(TENANT_HEADER)
    return authenticate(websocket.app.state.ctx, token, same_machine=_is_same_machine(websocket), tenant=acting_in)


def _is_same_machine(request: Request | WebSocket) -> bool:
    """A fact about convenience, not a proof: it matters only for administrators, who may run anything anyway."""
    if MACHINE_HEADER in request.headers:
        return request.headers[MACHINE_HEADER] == _MACHINE_ID
    is_proxied = any(name in request.headers for name in _PROXY_HEADERS)
    return request.client is not None and ipaddress.ip_address(request.client.host).is_loopback and not is_proxied


async def _json_body(request: Request) -> Any:
    """Read here, not by FastAPI, which would parse it before asking for a token and let a repeated key pass."""
    body = bytearray()
    declared_bytes = int(request.headers.get("content-length", 0))
    if declared_bytes <= MAX_SPEC_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > MAX_SPEC_BYTES:
                break
    if max(declared_bytes, len(body)) > MAX_SPEC_BYTES:
        size = f"has {declared_bytes:,} bytes" if declared_bytes else "is too large"
        raise TooLarge(f"The request {size}, and the limit for JSON is 1 MiB. Move data into files of their own.")
    try:
        return json.loads(body or b"{}", object_pairs_hook=_without_repeats)
    except RecursionError:
        raise InvalidInput(
            f"The request's JSON is nested more than {MAX_DEPTH} levels deep.", code="invalid_json"
        ) from None
    except ValueError as error:
        raise InvalidInput(f"The request is not valid JSON: {error}.", code="invalid_json") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            field = ascii(key[:100])[1:-1]
            raise InvalidInput(f"{field}: is given twice. Remove one.", code="invalid_json", field=field)
        data[key] = value
    return data


Who = Annotated[Caller, Depends(identify)]
JsonBody = Annotated[Any, Depends(_json_body)]
PageSize = Annotated[int, Query(ge=1, le=MAX_PAGE_SIZE)]
RequestKey = Annotated[
    str | None,
    Header(
        alias="Idempotency-Key",
        max_length=200,
        description="Any unique text. Sending the request again with the same key gives the same job.",
    ),
]
