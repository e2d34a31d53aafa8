"""Passes a browser's requests on to a TensorBoard. These routes take a cookie, which the API itself never does."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack
from urllib.parse import quote

import httpx
from fastapi import APIRouter, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import PlainTextResponse, RedirectResponse, StreamingResponse

from trainshed.api.requests import Ctx
from trainshed.services import tensorboards
from trainshed.spec.tensorboard import PATH_PREFIX

router = APIRouter(prefix=PATH_PREFIX, include_in_schema=False)

_COOKIE = "trainshed_tensorboard"
_MAX_BODY_BYTES = 2**20
_REQUEST_HEADERS = ("accept", "accept-encoding", "content-type", "x-tensorboard-feature-flags")
_RESPONSE_HEADERS = ("content-type", "content-encoding", "content-length", "content-security-policy", "cache-control")
_PRIVATE = {
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
}


@router.api_route("/{board_id}/{path:path}", methods=["GET", "POST"])
async def show_page(ctx: Ctx, request: Request, board_id: str, path: str) -> Response:
    own_path = f"{PATH_PREFIX}/{quote(board_id, safe='')}/"
    # A link checker's HEAD must not use the ticket up.
    ticket = request.query_params.get("ticket", "") if not path and request.method == "GET" else ""
    new_pass = tensorboards.redeem_ticket(ctx, board_id, ticket)
    board = await run_in_threadpool(tensorboards.admit, ctx, board_id, new_pass or request.cookies.get(_COOKIE, ""))
    if board is None:
        return _refusal(404, "This link has been used or has expired, or its TensorBoard has stopped.")
    if ticket:
        response = RedirectResponse(own_path, 303, _PRIVATE | {"Cache-Control": "no-store"})
        if new_pass:
            is_encrypted = "https" in (request.url.scheme, request.headers.get("x-forwarded-proto"))
            response.set_cookie(_COOKIE, new_pass, path=own_path, httponly=True, samesite="lax", secure=is_encrypted)
        return response
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > _MAX_BODY_BYTES:
            return _refusal(413, "This request is larger than 1 MiB.")
    try:
        return await _forward(request, board.socket_path, own_path, path, bytes(body))
    except (httpx.HTTPError, httpx.InvalidURL):
        return _refusal(502, "This TensorBoard did not answer.")


async def _forward(request: Request, socket_path: str, own_path: str, path: str, body: bytes) -> Response:
    headers = [(name, value) for name, value in request.headers.raw if name.decode() in _REQUEST_HEADERS]
    url = httpx.URL(f"http://tensorboard{own_path}{quote(path)}", query=request.scope["query_string"] or None)
    async with AsyncExitStack() as stack:
        # Without `verify`, each request would load the system's certificates, for a socket that has no TLS.
        transport = await stack.enter_async_context(httpx.AsyncHTTPTransport(uds=socket_path, verify=False))
        extensions = {"timeout": httpx.Timeout(120).as_dict()}
        reply = await transport.handle_async_request(
            httpx.Request(request.method, url, headers=headers, content=body, extensions=extensions)
        )
        opened = stack.pop_all()

    async def chunks() -> AsyncIterator[bytes]:
        async with opened:
            async for chunk in reply.aiter_raw():
                yield chunk

    kept = {name: reply.headers[name] for name in _RESPONSE_HEADERS if name in reply.headers}
    response = StreamingResponse(chunks(), reply.status_code, kept | _PRIVATE)
    for policy in _policies(own_path, is_data=path.startswith("data/")):
        response.headers.append("Content-Security-Policy", policy)
    return response


def _policies(own_path: str, *, is_data: bool) -> list[str]:
    """A browser obeys all policies at once: so only this origin, and there only this TensorBoard's path."""
    if is_data:  # it may be what a job wrote, and must never run as a page
        return ["sandbox allow-downloads; default-src 'none'"]
    inline = "data: blob: 'unsafe-inline' 'unsafe-eval'"
    return [
        f"default-src 'self' {inline}; form-action 'none'; frame-ancestors 'none'",
        f"default-src *:*{own_path} {inline}",
    ]


def _refusal(status: int, cause: str) -> Response:
    return PlainTextResponse(f"{cause} Get a new link with: trainshed job tensorboard JOB\n", status, _PRIVATE)
