"""One tenant's uploads, named by the hash of their content."""

import contextlib
import hashlib
import os
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from trainshed.spec.errors import InvalidInput, TooLarge
from trainshed.spec.units import describe_size

_UNUSED_LIFETIME_SECONDS = 24 * 3600


class Upload:
    def __init__(self, file: IO[bytes], max_bytes: int) -> None:
        self._file = file
        self._max_bytes = max_bytes
        self.hash = hashlib.sha256()

    def expect(self, size_bytes: int) -> None:
        if size_bytes > self._max_bytes:
            limit = describe_size(self._max_bytes)
            raise TooLarge(f"The upload is larger than {limit}. Split it, or raise the server's `max_upload_size`.")

    def write(self, chunk: bytes) -> None:
        self.expect(self._file.tell() + len(chunk))
        self.hash.update(chunk)
        self._file.write(chunk)


class BlobStore:
    """An upload is removed after a day, unless a job has come to depend on it."""

    def __init__(self, root: Path, tenant_id: int) -> None:
        self._fresh = root / str(tenant_id) / "fresh"
        self._kept = root / str(tenant_id) / "kept"

    def find(self, digest: str) -> Path | None:
        for folder in (self._kept, self._fresh):
            path = folder / _file_name(digest)
            with contextlib.suppress(FileNotFoundError):
                os.utime(path)  # whoever asks is about to use it
                return path
        return None

    def keep(self, digest: str) -> None:
        """Call it in the transaction that stores what needs the blob, so that no purge can come between."""
        if self.find(digest) is None:
            raise InvalidInput("code: the snapshot was purged with another job just now. Send it again.", field="code")
        self._kept.mkdir(parents=True, exist_ok=True)
        # A link, not a move: another request may be reading the fresh file by its name.
        with contextlib.suppress(FileExistsError):
            if not (self._kept / _file_name(digest)).exists():
                os.link(self._fresh / _file_name(digest), self._kept / _file_name(digest))

    def remove(self, digest: str) -> None:
        for folder in (self._kept, self._fresh):
            (folder / _file_name(digest)).unlink(missing_ok=True)

    @contextlib.contextmanager
    def receive(self, digest: str, max_bytes: int) -> Iterator[Upload]:
        """The blob appears whole and checked, or not at all."""
        self._fresh.mkdir(parents=True, exist_ok=True)
        self._remove_unused()
        descriptor, draft = tempfile.mkstemp(dir=self._fresh, suffix=".draft")
        try:
            with open(descriptor, "wb") as file:
                upload = Upload(file, max_bytes)
                yield upload
                if upload.hash.hexdigest() != _file_name(digest):
                    raise InvalidInput("The upload does not match its hash. Did the file change? Send it again.")
                file.flush()
                os.fsync(descriptor)
            os.replace(draft, self._fresh / _file_name(digest))
        finally:
            Path(draft).unlink(missing_ok=True)

    def _remove_unused(self) -> None:
        for path in self._fresh.iterdir():
            with contextlib.suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - _UNUSED_LIFETIME_SECONDS:
                    path.unlink()


def _file_name(digest: str) -> str:
    return digest.removeprefix("sha256:")
