"""What submission checks of a training job's boot file, requirements and folders."""

import os
import tarfile
from pathlib import Path, PurePosixPath

from trainshed.services.context import Caller, Context
from trainshed.spec.errors import InvalidInput
from trainshed.spec.fields import is_digest, suggest
from trainshed.spec.training import TrainingSpec


def check_training(ctx: Context, caller: Caller, spec: TrainingSpec) -> None:
    """After the checks of `code` and `in_place` themselves."""
    if isinstance(spec.requirements, str):
        message = "requirements: the server reads no file. Send its lines as a list, as the CLI and the SDK do."
        raise InvalidInput(message, field="requirements")
    if spec.local_code_dir is not None and spec.image is None and (problem := ctx.confinement_problem()) is not None:
        message = f"local_code_dir: this needs the sandbox or an `image`. {problem}"
        raise InvalidInput(message, code="cannot_confine", field="local_code_dir")
    if spec.boot_file is not None and (problem := _boot_file_problem(ctx, caller, spec, spec.boot_file)) is not None:
        raise InvalidInput(f"boot_file: {problem}", field="boot_file")


def _boot_file_problem(ctx: Context, caller: Caller, spec: TrainingSpec, name: str) -> str | None:
    if spec.in_place is not None:
        return None if os.path.isfile(Path(spec.in_place, name)) else f"there is no {name} in {spec.in_place}."
    if spec.code is None:
        return "the job has no `code` to find it in. Add that, or give a `command`."
    archive = ctx.blobs(caller.tenant_id).find(spec.code) if is_digest(spec.code) else None
    return None if archive is None else _problem_in_snapshot(archive, PurePosixPath(name))


def _problem_in_snapshot(archive: Path, wanted: PurePosixPath) -> str | None:
    with tarfile.open(archive, "r:") as tar:
        members = {PurePosixPath(member.name): member for member in tar if not member.isdir()}
        is_script = wanted.suffix == ".sh" and wanted in members and members[wanted].isfile()
        if is_script and (file := tar.extractfile(members[wanted])) and file.readline(2**16).endswith(b"\r\n"):
            return f"{wanted} has Windows line endings, which bash cannot read. Save it with LF line endings."
    if wanted in members or any(members[parent].issym() for parent in wanted.parents if parent in members):
        return None
    scripts = [path for path in members if path.suffix in (".py", ".sh")]
    namesakes = [path for path in scripts if path.name == wanted.name]
    if namesakes:
        hint = f"Did you mean {str(namesakes[0])!r}?"
    else:
        hint = suggest(str(wanted), map(str, scripts[:10])) if scripts else "It has no .py or .sh file at all."
    return f"the code has no {wanted}. {hint} Files that .gitignore names are not sent."
