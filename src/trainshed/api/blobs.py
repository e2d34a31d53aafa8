"""Uploads."""

from fastapi import APIRouter, Request
from fastapi.concurrency import contextmanager_in_threadpool, run_in_threadpool

from trainshed.api.deferred import DEFERRED
from trainshed.api.requests import Ctx, Who
from trainshed.api.schemas import BINARY
from trainshed.services import blobs
from trainshed.spec.fields import Digest
from trainshed.spec.replies import Blob

router = APIRouter(prefix="/blobs", tags=["blobs"], route_class=DEFERRED)


@router.get("/{digest}")
def get_blob(ctx: Ctx, caller: Who, digest: Digest) -> Blob:
    """Tells whether the server already has this content."""
    return blobs.get_blob(ctx, caller, digest)


@router.put("/{digest}", openapi_extra={"requestBody": {"content": {"application/octet-stream": BINARY}}})
async def put_blob(ctx: Ctx, caller: Who, digest: Digest, request: Request) -> Blob:
    """Uploads a dataset's file or a tar archive of code, under `sha256:` and the hash of its bytes."""
    async with contextmanager_in_threadpool(blobs.receive_blob(ctx, caller, digest)) as upload:
        upload.expect(int(request.headers.get("content-length", 0)))
        async for chunk in request.stream():
            await run_in_threadpool(upload.write, chunk)
    return await run_in_threadpool(blobs.get_blob, ctx, caller, digest)
