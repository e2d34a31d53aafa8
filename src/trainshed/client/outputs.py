"""`client.outputs`."""

import io
import os
import sys
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path, PureWindowsPath
from typing import Any

from trainshed.client.connection import Connection, Disconnected, Outage
from trainshed.client.jobs import job_path
from trainshed.client.transfers import save
from trainshed.spec.errors import InvalidInput
from trainshed.spec.locations import is_plain_path
from trainshed.spec.outputs import Download, OutputFile, OutputFiles
from trainshed.spec.replies import Job
from trainshed.spec.status import UploadStatus

_CHUNK_BYTES = 2**20
_POLL_SECONDS = 0.25


class Outputs:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(self, job_id: str, path: str = "") -> OutputFiles:
        """What the job has written; with `path`, only that file or folder."""
        return self._connection.call(OutputFiles, "GET", f"{job_path(job_id)}/outputs", query={"path": path})

    def download(
        self,
        job_id: str,
        folder: str | os.PathLike[str],
        path: str = "",
        *,
        on_file: Callable[[OutputFile], None] | None = None,
    ) -> Download:
        """Saves those files in the folder, each whole or not at all. Files of the same names are replaced."""
        root = Path(os.path.expanduser(folder)).resolve()
        download = Download(folder=str(root), items=[], left_out=self.list(job_id, path).left_out)
        unpack(self.archive(job_id, path), root, download, on_file)
        return download

    def archive(self, job_id: str, path: str = "") -> Iterator[bytes]:
        """Those files as one .tar, in chunks."""
        with self._connection.open("GET", f"{job_path(job_id)}/outputs/archive", query={"path": path}) as response:
            yield from response.iter_bytes()

    def read(self, job_id: str, name: str) -> Iterator[bytes]:
        """One file, in chunks."""
        with _opened(self.archive(job_id, name)) as archive:
            member = archive.next()
            if member is None or member.name != name or (content := archive.extractfile(member)) is None:
                raise InvalidInput(f"{name[:200]!r} is not a file. Name one of the job's files.", field="path")
            yield from iter(partial(content.read, _CHUNK_BYTES), b"")

    def retry_upload(self, job_id: str, *, wait: bool = True) -> Job:
        """Sends again what a failed upload left. The job's `upload_status` tells how that went."""
        job, outage = self._connection.call(Job, "POST", f"{job_path(job_id)}/retry-upload"), Outage()
        while wait and job.upload_status == UploadStatus.UPLOADING:
            time.sleep(_POLL_SECONDS)
            with outage.tolerated():
                job = self._connection.call(Job, "GET", job_path(job_id))
        return job


def unpack(
    chunks: Iterator[bytes], root: Path, download: Download, on_file: Callable[[OutputFile], None] | None = None
) -> None:
    """Writes regular files inside `root` and nothing else, whatever the server sends. Adds them to `download`."""
    with _opened(chunks) as archive:
        for member in archive:
            content = archive.extractfile(member) if member.isfile() and is_safe_name(member.name) else None
            if content is None:
                download.left_out.append(member.name)
                continue
            if not (target := root / member.name).parent.resolve().is_relative_to(root):
                raise InvalidInput(f"A link leads {target} out of {root}. Choose another folder.", field="dest")
            download.items.append(file := OutputFile(name=member.name, size_bytes=member.size))
            if on_file is not None:
                on_file(file)
            save(iter(partial(content.read, _CHUNK_BYTES), b""), target)


@contextmanager
def _opened(chunks: Iterator[bytes]) -> Iterator[tarfile.TarFile]:
    try:
        with tarfile.open(fileobj=_Stream(chunks), mode="r|", bufsize=_CHUNK_BYTES // 16) as archive:
            yield archive
    except tarfile.TarError as error:
        raise Disconnected(f"The download broke off: {error}. Run it again.") from None


def is_safe_name(name: str) -> bool:
    if sys.platform == "win32" and (set(name) & set('\\:*?"<>|') or PureWindowsPath(name).is_reserved()):
        return False
    return is_plain_path(name)


class _Stream(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks, self._rest = filter(None, chunks), memoryview(b"")

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._chunks, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size
