"""Tells one model's weights from another's without reading them all."""

import hashlib
import json
import struct
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

_SAMPLE_BYTES = 4096
_MAX_HEADER_BYTES = 100 * 2**20


def fingerprint(weight_files: Iterable[Path]) -> str:
    """A hash of the start, middle and end of every tensor, so it does not depend on how they are split into files.

    It is meant to catch a mix-up, and is no defence against a forgery.
    """
    samples: list[tuple[str, str]] = []
    for path in weight_files:
        with open(path, "rb") as file:
            try:
                samples += list(_tensors(file))
            except (ValueError, TypeError, KeyError, AttributeError, struct.error):  # pickled, or damaged
                size = path.stat().st_size
                samples.append((path.name, _sample(file, 0, size, places=257)))
    return hashlib.sha256(json.dumps(sorted(samples)).encode()).hexdigest()


def _tensors(file: BinaryIO) -> Iterator[tuple[str, str]]:
    (length,) = struct.unpack("<Q", file.read(8))
    for name, tensor in json.loads(file.read(min(length, _MAX_HEADER_BYTES))).items():
        if name != "__metadata__":
            start, end = (8 + length + offset for offset in tensor["data_offsets"])
            yield f"{name} {tensor['dtype']} {tensor['shape']}", _sample(file, start, end, places=3)


def _sample(file: BinaryIO, start: int, end: int, places: int) -> str:
    digest, length = hashlib.sha256(), min(_SAMPLE_BYTES, end - start)
    for place in range(places):
        file.seek(start + (end - start - length) * place // (places - 1))
        digest.update(file.read(length))
    return digest.hexdigest()
