"""Files to and from the server."""

import hashlib
import io
import secrets
from collections.abc import Iterable
from pathlib import Path

from trainshed.client.connection import Connection
from trainshed.client.reach import require_reachable
from trainshed.spec.errors import InvalidInput, NotFound, TooLarge
from trainshed.spec.replies import Blob, Whoami
from trainshed.spec.units import describe_size


def upload(connection: Connection, file: io.BufferedReader | io.BufferedRandom) -> str:
    """Returns the content's hash, and sends the content only if the server lacks it."""
    file.seek(0)
    digest = f"sha256:{hashlib.file_digest(file, 'sha256').hexdigest()}"
    try:
        return connection.call(Blob, "GET", f"/blobs/{digest}").digest
    except NotFound:
        return connection.call(Blob, "PUT", f"/blobs/{digest}", upload=file).digest


def upload_file(connection: Connection, path: Path, field: str, wanted: str = "one file") -> str:
    """As `upload`, for a file that the user named."""
    require_reachable(path, field)
    try:
        if path.exists() and not path.is_file():
            raise InvalidInput(f"{path} is not a file. Give {wanted}.", field=field)
        with open(path, "rb") as source:
            max_bytes = connection.call(Whoami, "GET", "/whoami").max_upload_bytes
            if (size_bytes := path.stat().st_size) > max_bytes:
                sizes = f"{describe_size(size_bytes)} and the server takes {describe_size(max_bytes)}"
                raise TooLarge(f"{path} has {sizes}. Compress it, or raise `max_upload_size`.", field=field)
            return upload(connection, source)
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.", field=field) from None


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
