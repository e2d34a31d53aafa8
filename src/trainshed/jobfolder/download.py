"""Logs as they were written, byte for byte, in bounded memory. One line stands for what a size cap left out."""

import os
import tarfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import BinaryIO

from trainshed.jobfolder.layout import open_plain_file
from trainshed.jobfolder.log_parts import CHUNK_BYTES, gap_line, list_parts

_GZIP_FRAMING = 31

#: A line to put before the file, the file, and how much of it counts.
_Piece = tuple[bytes, BinaryIO, int]


def raw_chunks(path: Path) -> Iterator[bytes]:
    """All that is kept of a log. The file at `path` may be only its beginning."""
    with _opened(path) as pieces:
        yield from _chunks(pieces)


def archive_chunks(members: Iterable[tuple[str, Path]]) -> Iterator[bytes]:
    """A .tar.gz of logs that may still be growing, each up to its size when its turn comes."""
    compressor = zlib.compressobj(level=3, wbits=_GZIP_FRAMING)
    for block in _tar_blocks(members):
        if compressed := compressor.compress(block):
            yield compressed
    yield compressor.flush()


def _tar_blocks(members: Iterable[tuple[str, Path]]) -> Iterator[bytes]:
    # `tarfile` would copy each member whole before handing anything over.
    for name, path in members:
        with _opened(path) as pieces:
            if pieces:
                header = tarfile.TarInfo(name)
                header.size = sum(len(line) + size_bytes for line, _, size_bytes in pieces)
                header.mtime = int(os.fstat(pieces[-1][1].fileno()).st_mtime)
                yield header.tobuf()
                yield from _chunks(pieces)
                yield bytes(-header.size % tarfile.BLOCKSIZE)
    yield bytes(2 * tarfile.BLOCKSIZE)


@contextmanager
def _opened(path: Path) -> Iterator[list[_Piece]]:
    """All parts are opened first, so that one can still be read after the job has pushed it out."""
    with ExitStack() as stack:
        pieces: list[_Piece] = []
        position, last_byte = 0, b"\n"
        for part in list_parts(path):
            if (file := open_plain_file(part.path)) is None:
                continue
            size_bytes, line = part.end - part.start, b""
            if part.start > position:
                line = b"\n" * (last_byte != b"\n") + f"{gap_line(part.start - position)}\n".encode()
            pieces.append((line, stack.enter_context(file), size_bytes))
            position, last_byte = part.end, os.pread(file.fileno(), 1, max(size_bytes - 1, 0))
        yield pieces


def _chunks(pieces: list[_Piece]) -> Iterator[bytes]:
    for line, file, size_bytes in pieces:
        if line:
            yield line
        for start in range(0, size_bytes, CHUNK_BYTES):
            wanted = min(CHUNK_BYTES, size_bytes - start)
            yield file.read(wanted).ljust(wanted, b"\0")
