"""What submission checks beyond a spec's own form."""

from pathlib import Path

from trainshed.services.cluster_checks import check_job_fits_back_end
from trainshed.services.context import Caller, Context
from trainshed.services.launching import is_confined
from trainshed.services.runtime import check_runtime
from trainshed.services.training_checks import check_training
from trainshed.spec.errors import Forbidden, InvalidInput
from trainshed.spec.fields import is_digest
from trainshed.spec.locations import is_storage_path
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import TrainingSpec
from trainshed.storage.snapshots import check_snapshot


def check_sandbox(ctx: Context, caller: Caller, spec: JobSpec) -> None:
    is_confined(ctx, caller.role, spec)
    check_runtime(ctx, spec)


def check_files(ctx: Context, caller: Caller, spec: JobSpec) -> None:
    check_job_fits_back_end(ctx, caller, spec)
    if spec.submitter_env:
        _require_local(caller, "submitter_env", "Name the variables under `env`.")
    if isinstance(spec, TrainingSpec):
        if spec.in_place is not None:
            _check_folder(caller, "in_place", spec.in_place, "Send the folder as `code`.")
        if spec.code is not None and not is_storage_path(spec.code):
            _check_code(ctx, caller, spec.code)
        check_training(ctx, caller, spec)


def _check_code(ctx: Context, caller: Caller, code: str) -> None:
    archive = ctx.blobs(caller.tenant_id).find(code) if is_digest(code) else None
    if archive is None:
        raise InvalidInput(
            f"code: {code[:100]!r} is not an upload. The CLI and the SDK upload a folder for you; otherwise "
            "PUT a tar archive to /api/v1/blobs/sha256:HASH and give that sha256:HASH.",
            field="code",
        )
    check_snapshot(archive, ctx.settings.max_code_size)


def _check_folder(caller: Caller, field: str, path: str, alternative: str) -> None:
    _require_local(caller, field, alternative)
    try:
        is_folder = Path(path).is_dir()
    except OSError as error:
        raise InvalidInput(f"{field}: the server cannot look at {path[:200]}: {error.strerror}.", field=field) from None
    if not is_folder:
        raise InvalidInput(f"{field}: there is no folder {path} on the server's machine.", field=field)


def _require_local(caller: Caller, field: str, alternative: str) -> None:
    if not caller.local:
        message = f"{field}: only an administrator on the server's own machine may name its paths. {alternative}"
        raise Forbidden(message, code="not_local", field=field)
