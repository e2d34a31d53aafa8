"""Turns a draft into what the server is sent: code becomes an upload, and a local submitter's Python comes along."""

import os
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from trainshed.client.connection import Connection
from trainshed.client.draft import Draft, as_sent
from trainshed.client.evaluation_files import with_evaluation_files
from trainshed.client.requirements import read_requirements
from trainshed.client.snapshot import write_snapshot
from trainshed.client.transfers import upload
from trainshed.spec.errors import Forbidden, InvalidInput
from trainshed.spec.fields import is_digest
from trainshed.spec.job import INHERITED_VARIABLES
from trainshed.spec.locations import is_storage_path
from trainshed.spec.replies import Whoami
from trainshed.spec.training import TrainingSpec


@contextmanager
def prepared(connection: Connection, draft: Draft) -> Iterator[dict[str, Any]]:
    """Gives the request's body. A refusal in the block gains the line of the job file that it is about."""
    spec = draft.parse()
    try:
        me = connection.call(Whoami, "GET", "/whoami")
        body = with_evaluation_files(connection, as_sent(spec), draft.folder or Path.cwd())
        if me.local:
            body.setdefault("submitter_env", _submitter_env())
        if isinstance(spec, TrainingSpec):
            base = draft.folder or Path.cwd()
            # `code: null` says that the job needs no files.
            if draft.folder is not None and spec.in_place is None and "code" not in draft.data:
                body["in_place" if me.local and not _wants_copy(draft, spec) else "code"] = str(draft.folder)
            if isinstance(spec.requirements, str):
                body["requirements"] = read_requirements(base / os.path.expanduser(spec.requirements))
            if spec.boot_file is not None and os.path.isabs(body.get("code", "")):
                body["boot_file"] = _within_code(spec.boot_file, Path(body["code"]), base)
            if "code" in body and not is_digest(body["code"]) and not is_storage_path(body["code"]):
                body.setdefault("code_name", Path(body["code"]).name[:60] or "code")
                body["code"] = upload_folder(connection, Path(body["code"]), me.max_code_bytes)
        yield body
    except (InvalidInput, Forbidden) as error:
        if error.field is None or not (where := draft.locate(error.field)):
            raise
        raise type(error)(error.message.removesuffix(".") + where, code=error.code, field=error.field) from None


def _wants_copy(draft: Draft, spec: TrainingSpec) -> bool:
    """A job file that is written for a container or for ModelArts runs the same whoever submits it."""
    is_portable = spec.image or spec.boot_file or spec.inputs or spec.outputs
    return bool(spec.local_code_dir or (is_portable and draft.file is not None))


def _within_code(boot_file: str, code: Path, base: Path) -> str:
    """Like other paths, a boot file may also be given from the job file's folder."""
    beside = base / boot_file
    if not (code / boot_file).exists() and beside.is_relative_to(code):
        return beside.relative_to(code).as_posix()
    return boot_file


def _submitter_env() -> dict[str, str]:
    env = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
    # Last, so that `python` is the shell's if the shell has one, and this one otherwise.
    folders, ours = env.get("PATH", os.defpath).split(os.pathsep), os.path.dirname(sys.executable)
    return env | {"PATH": os.pathsep.join(folders if ours in folders else [*folders, ours])}


def upload_folder(connection: Connection, folder: Path, max_bytes: int) -> str:
    with tempfile.TemporaryFile() as archive:
        write_snapshot(folder, archive, max_bytes)
        return upload(connection, archive)
