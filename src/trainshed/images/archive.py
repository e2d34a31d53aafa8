"""Checks what `docker save` wrote, and rewrites it as an archive that is safe to load beside other tenants' images.

Its tags are dropped, since loading them would rename other images. Its layers are checked against the hashes that it
claims, since an engine takes a layer that it already has on that claim alone.
"""

import gzip
import hashlib
import io
import json
import shutil
import tarfile
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from trainshed.spec.errors import InvalidInput, TooLarge
from trainshed.spec.units import describe_size

_GZIP, _ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_MAX_JSON_BYTES = 2**23
_MAX_ENTRIES = 10_000
_CHUNK_BYTES = 2**20


def rewrite_archive(source: Path, target: Path, max_bytes: int) -> str:
    """Returns the image's id. `max_bytes` bounds its layers, unpacked."""
    try:
        with _unzipped(source, target.parent, max_bytes) as file, tarfile.open(fileobj=file, mode="r:") as archive:
            if any(number >= _MAX_ENTRIES for number, _ in enumerate(archive)):
                raise _refusal(f"it holds more than {_MAX_ENTRIES:,} files")
            with tarfile.open(target, "w") as rewritten:
                return _rewrite(archive, rewritten, max_bytes)
    except (tarfile.TarError, gzip.BadGzipFile, zlib.error, EOFError):
        raise _refusal("it is cut short, or is no tar archive") from None
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
        raise _refusal("its manifest.json, or a file that this names, is missing or malformed") from None


def _rewrite(archive: tarfile.TarFile, rewritten: tarfile.TarFile, max_bytes: int) -> str:
    manifest = json.loads(_read_small(archive, "manifest.json"))
    if len(manifest) != 1:
        raise _refusal(f"it holds {len(manifest)} images, not one")
    config = _read_small(archive, manifest[0]["Config"])
    claimed, names = json.loads(config)["rootfs"]["diff_ids"], []
    for number, (name, digest) in enumerate(zip(manifest[0]["Layers"], claimed, strict=True), 1):
        found, size_bytes = _hash_layer(_open(archive, name), max_bytes)
        if found != digest:
            raise _refusal(f"its layer {number} does not match its hash")
        max_bytes -= size_bytes
        if (new_name := f"{found.removeprefix('sha256:')}.tar") not in names:
            _add(rewritten, new_name, _open(archive, name))
        names.append(new_name)
    image_id = hashlib.sha256(config).hexdigest()
    entry: dict[str, Any] = {"Config": f"{image_id}.json", "RepoTags": [], "Layers": names}
    _add(rewritten, entry["Config"], io.BytesIO(config))
    _add(rewritten, "manifest.json", io.BytesIO(json.dumps([entry]).encode()))
    return f"sha256:{image_id}"


@contextmanager
def _unzipped(source: Path, folder: Path, max_bytes: int) -> Iterator[IO[bytes]]:
    """A tar archive is read out of order, which a gzip stream cannot be."""
    with open(source, "rb") as file:
        if _head(file)[:2] != _GZIP:
            yield file
            return
        with tempfile.TemporaryFile(dir=folder) as plain:
            plain.writelines(_chunks(file, min(max_bytes, shutil.disk_usage(folder).free // 2)))
            plain.seek(0)
            yield plain


def _hash_layer(layer: IO[bytes], max_bytes: int) -> tuple[str, int]:
    if _head(layer) == _ZSTD:
        raise _refusal("its layers are compressed with zstd")
    digest, size_bytes = hashlib.sha256(), 0
    for chunk in _chunks(layer, max_bytes):
        digest.update(chunk)
        size_bytes += len(chunk)
    return f"sha256:{digest.hexdigest()}", size_bytes


def _chunks(file: IO[bytes], max_bytes: int) -> Iterator[bytes]:
    stream = gzip.GzipFile(fileobj=file, mode="rb") if _head(file)[:2] == _GZIP else file
    while chunk := stream.read(_CHUNK_BYTES):
        if stream.tell() > max_bytes:
            message = f"archive: it unpacks to more than the {describe_size(max_bytes)} that there is room for."
            raise TooLarge(f"{message} Push the image to a registry, and add it by its address.", field="archive")
        yield chunk


def _head(file: IO[bytes]) -> bytes:
    head = file.read(4)
    file.seek(0)
    return head


def _open(archive: tarfile.TarFile, name: str) -> IO[bytes]:
    """A link is followed within the archive, never to the disk."""
    if (file := archive.extractfile(name)) is None:
        raise KeyError(name)
    return file


def _read_small(archive: tarfile.TarFile, name: str) -> bytes:
    if len(content := _open(archive, name).read(_MAX_JSON_BYTES + 1)) > _MAX_JSON_BYTES:
        raise ValueError(name)
    return content


def _add(archive: tarfile.TarFile, name: str, file: IO[bytes]) -> None:
    entry = tarfile.TarInfo(name)
    entry.size = file.seek(0, io.SEEK_END)
    file.seek(0)
    archive.addfile(entry, file)


def _refusal(problem: str) -> InvalidInput:
    advice = "Write it with `docker save -o FILE IMAGE` or `podman save -o FILE IMAGE`."
    return InvalidInput(f"archive: {problem}. {advice}", code="invalid_archive", field="archive")
