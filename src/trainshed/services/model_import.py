"""Models that were made elsewhere: uploaded folders, and repositories."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import PurePosixPath

from trainshed.services.context import Caller, Context
from trainshed.services.model_bases import declared_base, named_base
from trainshed.services.model_contents import Contents
from trainshed.services.model_sharing import check_addition
from trainshed.services.model_versions import add_version
from trainshed.services.permissions import require
from trainshed.services.projects import named_project
from trainshed.spec.errors import InvalidInput
from trainshed.spec.locations import is_plain_path
from trainshed.spec.model import Ancestor, Model, ModelImport, ModelType, Origin, is_model_file
from trainshed.spec.parse import parse_input
from trainshed.spec.roles import Role
from trainshed.storage.model_files import Incoming

_MAX_NAME_BYTES = 200


def add_model(ctx: Context, caller: Caller, body: object) -> Model:
    require(caller, Role.MEMBER, "add models")
    request = parse_input(ModelImport, body)
    files = _uploaded(ctx, caller, request.files or {})
    with ctx.db.read() as session:
        project_id = named_project(session, caller, request.project).id
        base, lineage = declared_base(session, caller, request.base, files)
    if request.repository is not None:
        lineage = [Ancestor(kind="repository", reference=request.repository)]
        request = request.model_copy(update={"type": request.type or ModelType.PRETRAINED})
    base = replace(base, revision=request.revision or base.revision)
    base = replace(base, architecture=request.architecture or base.architecture)
    return add_version(
        ctx, caller, request, Contents(project_id, files, request.repository, base, Origin(lineage=lineage))
    )


def check_model(ctx: Context, caller: Caller, body: object) -> None:
    """What can be told before the files are uploaded."""
    require(caller, Role.MEMBER, "add models")
    request = parse_input(ModelImport, body)
    with ctx.db.read() as session:
        check_addition(session, caller, request, named_project(session, caller, request.project).id)
        if request.base is not None:
            named_base(session, caller, request.base)


def _uploaded(ctx: Context, caller: Caller, digests: Mapping[str, str]) -> dict[str, Incoming]:
    files = {}
    for name, digest in digests.items():
        is_plain = is_plain_path(name) and len(name.encode()) <= _MAX_NAME_BYTES
        if not is_plain or any(str(folder) in digests for folder in PurePosixPath(name).parents):
            raise InvalidInput(f"files: {name[:100]!r} is not a plain path inside the model's folder.", field="files")
        if not is_model_file(name):
            raise InvalidInput(f"files: {name!r} is hidden, or is a trainer's state. Leave it out.", field="files")
        if (blob := ctx.blobs(caller.tenant_id).find(digest)) is None:
            raise InvalidInput(f"files: upload {name!r} first, to /api/v1/blobs/{digest}.", field="files")
        files[name] = Incoming.of_own(blob)
    return files
