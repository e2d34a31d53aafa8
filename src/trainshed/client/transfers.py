"""Files to and from the server."""

import hashlib
import io
import secrets
from collections.abc import Iterable
from pathlib import Path

from trainshed.client.connection import Connection
from trainshed.spec.errors import InvalidInput, NotFound
from trainshed.spec.replies import Blob


def upload(connection: Connection, file: io.BufferedReader | io.BufferedRandom) -> str:
    """Returns the content's hash, and sends the content only if the server lacks it."""
    file.seek(0)
    digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    try:
        return connection.call(Blob, "GET", f"/blobs/{digest}").digest
    except NotFound:
        return connection.call(Blob, "PUT", f"/blobs/{digest}", upload=file).digest


def save(chunks: Iterable[bytes], target: Path) -> None:
    """The file appears whole or not at all."""
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with open(draft, "wb") as file:
                file.writelines(chunks)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InvalidInput(f"Cannot write {target}: {error.strerror}. Choose another place.", field="dest") from None
