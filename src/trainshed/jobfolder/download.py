"""Logs as they were written, byte for byte, in bounded memory."""

import os
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from trainshed.jobfolder.layout import open_plain_file

_CHUNK_BYTES = 2**18
_GZIP_FRAMING = 31


def raw_chunks(path: Path) -> Iterator[bytes]:
    if (file := open_plain_file(path)) is not None:
        with file:
            yield from _chunks(file, os.fstat(file.fileno()).st_size)


def archive_chunks(members: Iterable[tuple[str, Path]]) -> Iterator[bytes]:
    """A .tar.gz of files that may still be growing, each up to its size when its turn comes."""
    compressor = zlib.compressobj(level=3, wbits=_GZIP_FRAMING)
    for block in _tar_blocks(members):
        if compressed := compressor.compress(block):
            yield compressed
    yield compressor.flush()


def _tar_blocks(members: Iterable[tuple[str, Path]]) -> Iterator[bytes]:
    # `tarfile` would copy each member whole before handing anything over.
    for name, path in members:
        if (file := open_plain_file(path)) is not None:
            with file:
                status = os.fstat(file.fileno())
                header = tarfile.TarInfo(name)
                header.size, header.mtime = status.st_size, int(status.st_mtime)
                yield header.tobuf()
                yield from _chunks(file, header.size)
                yield bytes(-header.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


def _chunks(file: BinaryIO, size_bytes: int) -> Iterator[bytes]:
    for start in range(0, size_bytes, _CHUNK_BYTES):
        wanted = min(_CHUNK_BYTES, size_bytes - start)
        yield file.read(wanted).ljust(wanted, b"\0")
