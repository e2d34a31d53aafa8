"""Code snapshots, which are plain tar archives, on the server's side."""

import itertools
import os
import tarfile
import threading
from pathlib import Path, PurePosixPath

from trainshed.spec.errors import InvalidInput, TooLarge
from trainshed.spec.training import MAX_CODE_FILES
from trainshed.spec.units import describe_size

_CHUNK_BYTES = 2**20


class Cancelled(Exception):
    """The job was stopped while its files were being copied."""


def check_snapshot(archive: Path, max_bytes: int) -> None:
    """Refuses an archive that is too large, or that could write outside the folder it is unpacked in."""
    try:
        with tarfile.open(archive, "r:") as tar:
            members = list(itertools.islice(tar, MAX_CODE_FILES + 1))
    except (tarfile.TarError, ValueError):
        raise InvalidInput("code: the upload is not an uncompressed tar archive.", field="code") from None
    if len(members) > MAX_CODE_FILES:
        raise TooLarge(f"code: the snapshot holds more than {MAX_CODE_FILES:,} files. Leave data out.", field="code")
    if (size_bytes := sum(member.size for member in members)) > max_bytes:
        sizes = f"{describe_size(size_bytes)}, and the server's `max_code_size` is {describe_size(max_bytes)}"
        raise TooLarge(f"code: the snapshot holds {sizes}. Leave large files out.", field="code")
    links = {PurePosixPath(member.name) for member in members if member.issym()}
    for member in members:
        path = PurePosixPath(member.name)
        if path.is_absolute() or ".." in path.parts or not links.isdisjoint(path.parents):
            raise InvalidInput(f"code: {member.name!r} would lie outside the job's folder.", field="code")
        if not (member.isfile() or member.isdir() or member.issym()):
            raise InvalidInput(f"code: {member.name!r} is not a file, a folder or a symbolic link.", field="code")


def unpack_snapshot(archive: Path, folder: Path, cancelled: threading.Event) -> None:
    """Unpacks a checked archive. Links are made last, so that nothing is ever written through one."""
    with tarfile.open(archive, "r:") as tar:
        for member in sorted(tar, key=tarfile.TarInfo.issym):
            target = folder / member.name
            target.parent.mkdir(parents=True, exist_ok=True)
            if member.isdir():
                target.mkdir(exist_ok=True)
            elif member.issym():
                target.symlink_to(member.linkname)
            else:
                _copy(tar, member, target, cancelled)


def _copy(tar: tarfile.TarFile, member: tarfile.TarInfo, target: Path, cancelled: threading.Event) -> None:
    source = tar.extractfile(member)
    mode = 0o755 if member.mode & 0o100 else 0o644
    with open(os.open(target, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, mode), "wb") as file:
        while source is not None and (chunk := source.read(_CHUNK_BYTES)):
            if cancelled.is_set():
                raise Cancelled
            file.write(chunk)
