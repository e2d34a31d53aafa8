"""Replaces secrets in a stream of bytes, however the stream is cut into pieces."""

import json
import os
from collections.abc import Iterable
from urllib.parse import quote

MASK = b"***"
#: A shorter line of a secret, such as the brace of a JSON key file, is too common to be masked by itself.
_MIN_LINE_CHARACTERS = 8


class Masker:
    """Holds back only the end of a piece, and only while that reads as the beginning of a secret."""

    def __init__(self, secrets: Iterable[str]) -> None:
        self._patterns = {os.fsencode(form) for secret in secrets for form in _forms(secret) if form}
        self._held = b""
        #: So many of the held bytes lie under a mask that is already written.
        self._covered_bytes = 0

    def feed(self, piece: bytes, *, final: bool = False) -> bytes:
        if not self._patterns:
            return piece
        data = self._held + piece
        cut = len(data) if final else min(_unfinished_from(data, pattern) for pattern in self._patterns)
        parts, position = [], self._covered_bytes
        # Secrets may overlap, and then share one mask.
        for start, end in sorted(span for pattern in self._patterns for span in _spans(data, pattern)):
            if start >= cut:
                break
            if start >= position:
                parts += [data[position:start], MASK]
            position = max(position, end)
        parts.append(data[position:cut])
        self._held, self._covered_bytes = data[cut:], max(position - cut, 0)
        return b"".join(parts)


def _forms(secret: str) -> list[str]:
    """As it is, as JSON, Python and a URL quote it, and line by line, since a logger puts its prefix before each."""
    value = secret.strip()
    lines = [line.strip() for line in value.splitlines() if len(line.strip()) >= _MIN_LINE_CHARACTERS]
    quoted = [json.dumps(value), json.dumps(value, ensure_ascii=False), repr(value)]
    in_urls = [quote(os.fsencode(value), safe=safe) for safe in ("", "/")]
    return [value, value.replace("\n", "\r\n"), *in_urls, *(text[1:-1] for text in quoted), *lines]


def _spans(data: bytes, pattern: bytes) -> Iterable[tuple[int, int]]:
    start = data.find(pattern)
    while start >= 0:
        yield start, start + len(pattern)
        start = data.find(pattern, start + 1)


def _unfinished_from(data: bytes, pattern: bytes) -> int:
    """Where the longest end of `data` begins that the next piece could complete to `pattern`."""
    start = data.find(pattern[0], max(len(data) - len(pattern) + 1, 0))
    while start >= 0 and not pattern.startswith(data[start:]):
        start = data.find(pattern[0], start + 1)
    return len(data) if start < 0 else start
