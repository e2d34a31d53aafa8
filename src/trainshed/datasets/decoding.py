"""Bytes to text: decompression, encodings, line ends, and the files that are not text at all."""

import codecs
import gzip
import io
import re
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TextIO

from trainshed.datasets import limits
from trainshed.datasets.rows import shown
from trainshed.spec.errors import InvalidInput

BOM = "\ufeff"
NOT_UTF8 = "not valid UTF-8; save the file as UTF-8"

_GZIP_MAGIC = b"\x1f\x8b"
_HEAD_BYTES = 512
_MOST_ZEROS_IN_TEXT = 8  # in the head; fixed-width exports leave a few
_UNDECODED = re.compile("[\ud800-\udfff]")

# UTF-32 comes first: its little-endian mark begins with that of UTF-16.
_ENCODING_BY_MARK = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNSUPPORTED_BY_MAGIC = {
    b"\x28\xb5\x2f\xfd": "compressed with Zstandard. Unpack it, or use gzip",
    b"\xfd7zXZ\x00": "compressed with xz. Unpack it, or use gzip",
    b"ARROW1": "an Arrow file. Save it as Parquet or JSON Lines",
    b"BZh9": "compressed with bzip2. Unpack it, or use gzip",
    _GZIP_MAGIC: "compressed twice. Unpack it",
    b"version https://git-lfs": "a Git LFS pointer, not the data. Run `git lfs pull` and add it again",
}


@contextmanager
def open_bytes(source: Path) -> Iterator[io.BufferedReader]:
    """The file's content, unpacked if it is gzipped."""
    with source.open("rb") as file:
        compressed = file.peek().startswith(_GZIP_MAGIC)
        if not compressed and source.stat().st_size > limits.MAX_FILE_BYTES:
            raise limits.file_too_large()
        try:
            yield io.BufferedReader(_Capped(gzip.GzipFile(fileobj=file) if compressed else file))
        except (gzip.BadGzipFile, zlib.error, EOFError) as error:
            raise damaged("gzip file", error) from None


def unpacked(source: Path, scratch_file: Path) -> Path:
    """For formats that are not read from start to end: `source`, or `scratch_file` with its unpacked content."""
    with source.open("rb") as file:
        if not file.peek().startswith(_GZIP_MAGIC):
            return source
    with open_bytes(source) as content, scratch_file.open("wb") as copy:
        shutil.copyfileobj(content, copy)
    return scratch_file


@contextmanager
def open_text(source: Path) -> Iterator[TextIO]:
    """The file as text, with every line end read as a line feed.

    Bytes that are not UTF-8 come through as surrogates, so that a reader can name the row: see `is_undecoded`.
    """
    with open_bytes(source) as binary:
        try:
            encoding = _encoding(binary.peek()[:_HEAD_BYTES])
            errors = "surrogateescape" if encoding == "utf-8-sig" else "strict"
            with io.TextIOWrapper(binary, encoding=encoding, errors=errors) as text:
                yield text
        except UnicodeDecodeError as error:
            raise InvalidInput(
                f"The file starts as {error.encoding.upper()} but is damaged ({error.reason}). Save it as UTF-8.",
                code="invalid_encoding",
                field="file",
            ) from None


def damaged(what: str, error: Exception) -> InvalidInput:
    return InvalidInput(
        f"The {what} is damaged or cut short ({shown(str(error).strip())}). Save or download it again.",
        code="damaged_file",
        field="file",
    )


def numbered_lines(text: TextIO) -> Iterator[tuple[int, str]]:
    for number, line in enumerate(iter(lambda: text.readline(limits.MAX_RECORD_CHARS + 2), ""), 1):
        if len(line) - line.endswith("\n") > limits.MAX_RECORD_CHARS:
            raise limits.record_too_large(number)
        yield number, line


def is_undecoded(text: str) -> bool:
    return not text.isascii() and _UNDECODED.search(text) is not None


def _encoding(head: bytes) -> str:
    for magic, what in _UNSUPPORTED_BY_MAGIC.items():
        if head.startswith(magic):
            raise InvalidInput(f"The file is {what}.", code="unsupported_format", field="file")
    for mark, encoding in _ENCODING_BY_MARK.items():
        if head.startswith(mark):
            return encoding
    # UTF-16 without a mark: a header or a JSON key in ASCII has a zero in every other byte.
    if re.match(rb"(?:[^\0]\0){4}", head):
        return "utf-16-le"
    if re.match(rb"(?:\0[^\0]){4}", head):
        return "utf-16-be"
    if head.count(0) > _MOST_ZEROS_IN_TEXT:
        raise InvalidInput(
            "The file is not text. Save the data as CSV, JSON or JSON Lines, in UTF-8.",
            code="unsupported_format",
            field="file",
        )
    return "utf-8-sig"


class _Capped(io.RawIOBase):
    """Counts bytes as they are read, because a gzip file does not say reliably how large it will become."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._total_bytes = 0

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._stream.readinto(buffer)
        self._total_bytes += count
        if self._total_bytes > limits.MAX_FILE_BYTES:
            raise limits.file_too_large()
        return count
