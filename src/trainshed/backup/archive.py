"""Reads a backup. Nothing is believed that its manifest does not say, and no path leads out of its folder."""

import hashlib
import json
import os
import tarfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from trainshed.backup.manifest import FORMAT, HOME, MANIFEST, MANIFEST_HASH, ROWS, Entry, Manifest
from trainshed.backup.room import require_room
from trainshed.db.upgrade import known_revisions
from trainshed.spec.errors import InvalidInput

_COPY_BYTES = 2**20


class Archive:
    def __init__(self, file: Path, tar: tarfile.TarFile) -> None:
        self.file, self._tar = file, tar
        self._members = tar.getmembers()
        self.manifest = self._read_manifest()
        self._check_names()

    def verify(self) -> None:
        for name, entry in self.manifest.entries.items():
            if entry.kind == "file":
                for _ in self._content(name, entry):
                    pass

    def unpack(self, place_of: Callable[[str], Path], on_progress: Callable[[int], None]) -> None:
        """Verifies as it goes. Links come last, so that nothing is written through one."""
        entries, done_bytes = sorted(self.manifest.entries.items()), 0
        for name, entry in entries:
            if entry.kind == "folder":
                place_of(name).mkdir(mode=0o700, exist_ok=True)
            elif entry.kind == "file":
                require_room(place_of(name).parent, entry.size_bytes)
                with open(place_of(name), "xb") as file:
                    for chunk in self._content(name, entry):
                        done_bytes += file.write(chunk)
                        on_progress(done_bytes)
        for name, entry in reversed(entries):
            path = place_of(name)
            if entry.kind == "link":
                path.symlink_to(entry.target)
            else:
                path.chmod(entry.mode & 0o777)
            os.utime(path, ns=(entry.mtime_ns, entry.mtime_ns), follow_symlinks=False)
            if entry.owner is not None:
                with suppress(OSError):  # only root may
                    os.chown(path, entry.owner[0], entry.owner[1], follow_symlinks=False)

    def _content(self, name: str, entry: Entry) -> Iterator[bytes]:
        member, digest = self._members[entry.member], hashlib.sha256()
        stream = self._tar.extractfile(member) if member.isreg() and member.size == entry.size_bytes else None
        while stream is not None and (chunk := stream.read(_COPY_BYTES)):
            digest.update(chunk)
            yield chunk
        if stream is None or digest.hexdigest() != entry.sha256:
            raise _damaged(self.file, f"{name!r} does not match its hash")

    def _read_manifest(self) -> Manifest:
        last = self._members[-2:]
        if [member.name for member in last if member.isreg()] != [MANIFEST, MANIFEST_HASH]:
            raise _damaged(self.file, "its manifest is missing, as when a copy is cut short")
        text, checksum = (stream.read() for stream in map(self._tar.extractfile, last) if stream)
        if not checksum.startswith(hashlib.sha256(text).hexdigest().encode()):
            raise _damaged(self.file, "its manifest does not match its hash")
        try:
            about = json.loads(text)
            if about["format"] > FORMAT or about["revision"] not in known_revisions():
                message = f"A newer Trainshed ({about['version']}) made {self.file}. Upgrade this installation first."
                raise InvalidInput(message, code="newer_backup", field="file")
            return Manifest.load(text)
        except (ValueError, KeyError, TypeError, AttributeError):
            raise _damaged(self.file, "its manifest cannot be read") from None

    def _check_names(self) -> None:
        entries = self.manifest.entries
        if ROWS not in entries or entries[ROWS].kind != "file":
            raise _damaged(self.file, "it holds no database")
        for name, entry in entries.items():
            parent, _, last = name.rpartition("/")
            has_parent = (
                entry.kind != "link" if parent == HOME else parent in entries and entries[parent].kind == "folder"
            )
            is_plain = last not in ("", ".", "..") and "\0" not in name
            if not (name == ROWS or (has_parent and is_plain)) or not 0 <= entry.member < len(self._members):
                raise _damaged(self.file, f"{name!r} has no place in a home")


@contextmanager
def open_archive(file: Path) -> Iterator[Archive]:
    file = file.expanduser().absolute()
    if not file.is_file():
        raise InvalidInput(f"There is no file {file}. Name one that `trainshed server backup` made.", field="file")
    try:
        with tarfile.open(file, "r:") as tar:
            yield Archive(file, tar)
    except tarfile.TarError:
        raise _damaged(file, "it is not a whole tar file. If it is compressed, uncompress it first") from None


def _damaged(file: Path, why: str) -> InvalidInput:
    message = f"{file} is damaged, or is no backup: {why}. Nothing was changed."
    return InvalidInput(message, code="damaged_backup", field="file")
