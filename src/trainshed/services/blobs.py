"""Uploads: code snapshots and dataset files, sent by the hash of their content."""

from contextlib import AbstractContextManager

from trainshed.services.context import Caller, Context
from trainshed.services.permissions import require
from trainshed.spec.errors import NotFound
from trainshed.spec.replies import Blob
from trainshed.spec.roles import Role
from trainshed.storage.blobs import Upload


def get_blob(ctx: Context, caller: Caller, digest: str) -> Blob:
    path = ctx.blobs(caller.tenant_id).find(digest)
    if path is None:
        raise NotFound(f"Nothing has been uploaded as {digest}.", code="unknown_blob")
    return Blob(digest=digest, size_bytes=path.stat().st_size)


def receive_blob(ctx: Context, caller: Caller, digest: str) -> AbstractContextManager[Upload]:
    require(caller, Role.MEMBER, "upload files")
    return ctx.blobs(caller.tenant_id).receive(digest, ctx.settings.max_upload_size)
