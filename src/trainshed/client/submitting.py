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
from trainshed.client.snapshot import write_snapshot
from trainshed.client.transfers import upload
from trainshed.spec.errors import Forbidden, InvalidInput
from trainshed.spec.fields import is_digest
from trainshed.spec.job import INHERITED_VARIABLES
from trainshed.spec.replies import Whoami
from trainshed.spec.training import TrainingSpec


@contextmanager
def prepared(connection: Connection, draft: Draft) -> Iterator[dict[str, Any]]:
    """Gives the request's body. A refusal in the block gains the line of the job file that it is about."""
    spec = draft.parse()
    try:
        me = connection.call(Whoami, "GET", "/whoami")
        body = as_sent(spec)
        if me.local:
            body.setdefault("submitter_env", _submitter_env())
        if isinstance(spec, TrainingSpec):
            # `code: null` says that the job needs no files.
            if draft.folder is not None and spec.in_place is None and "code" not in draft.data:
                body["in_place" if me.local else "code"] = str(draft.folder)
            if "code" in body and not is_digest(body["code"]):
                body.setdefault("code_name", Path(body["code"]).name[:60] or "code")
                body["code"] = _upload_folder(connection, Path(body["code"]), me.max_code_bytes)
        yield body
    except (InvalidInput, Forbidden) as error:
        if error.field is None or not (where := draft.locate(error.field)):
            raise
        raise type(error)(error.message.removesuffix(".") + where, code=error.code, field=error.field) from None


def _submitter_env() -> dict[str, str]:
    env = {name: os.environ[name] for name in INHERITED_VARIABLES if name in os.environ}
    # Last, so that `python` is the shell's if the shell has one, and this one otherwise.
    folders, ours = env.get("PATH", os.defpath).split(os.pathsep), os.path.dirname(sys.executable)
    return env | {"PATH": os.pathsep.join(folders if ours in folders else [*folders, ours])}


def _upload_folder(connection: Connection, folder: Path, max_bytes: int) -> str:
    with tempfile.TemporaryFile() as archive:
        write_snapshot(folder, archive, max_bytes)
        return upload(connection, archive)
