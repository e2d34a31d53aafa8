"""TensorBoard's event files: a series of checksummed records, each a protocol buffer. Only scalars are decoded."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass

_HEADER = struct.Struct("<QI")
_CHECKSUM_BYTES = 4
#: A larger record is an image, a graph or the like, and is not even read.
_MAX_SCALAR_RECORD_BYTES = 2**16
_VARINT, _FIXED64, _BYTES, _FIXED32 = 0, 1, 2, 5
#: By a tensor's type: half, float, double, int32 and int64.
_FORMATS = {19: "<e", 1: "<f", 2: "<d", 3: "<i", 9: "<q"}


def _crc_of_byte(crc: int) -> int:
    for _ in range(8):
        crc = crc >> 1 ^ (0x82F63B78 if crc & 1 else 0)
    return crc


_CRC_TABLE = [_crc_of_byte(byte) for byte in range(256)]


class Damaged(Exception):
    pass


@dataclass(frozen=True)
class Event:
    time: float
    step: int
    scalars: dict[str, float]


def checksum(data: bytes) -> int:
    """CRC-32C, masked."""
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_TABLE[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


class EventReader:
    """Carries on where it was, so a record that is cut off is read once it is whole."""

    def __init__(self) -> None:
        self.offset = 0
        #: A tag's kind may come only with its first event.
        self._other_tags: set[bytes] = set()

    def read(self, descriptor: int) -> Iterator[Event | None]:
        """One item for each record: None if it has no scalar. Raises Damaged."""
        size_bytes = os.fstat(descriptor).st_size
        while len(header := os.pread(descriptor, _HEADER.size, self.offset)) == _HEADER.size:
            length, expected = _HEADER.unpack(header)
            if checksum(header[:8]) != expected:
                raise Damaged
            start = self.offset + _HEADER.size
            if start + length + _CHECKSUM_BYTES > size_bytes:
                return
            event = None
            if length <= _MAX_SCALAR_RECORD_BYTES:
                body = os.pread(descriptor, length + _CHECKSUM_BYTES, start)
                try:
                    event = self._decode(body[:length])
                except (IndexError, TypeError, ValueError, struct.error):
                    raise Damaged from None
                if event is not None and checksum(body[:length]) != int.from_bytes(body[length:], "little"):
                    raise Damaged
            self.offset = start + length + _CHECKSUM_BYTES
            yield event

    def _decode(self, record: bytes) -> Event | None:
        event, scalars = dict(_fields(record)), {}
        for _, encoded in _fields(event.get(5, b"")):
            value = dict(_fields(encoded))
            tag = value.get(1, b"")
            plugin = dict(_fields(dict(_fields(value.get(9, b""))).get(1, b""))).get(1, b"scalars")
            if plugin != b"scalars" and len(self._other_tags) < 10_000:
                self._other_tags.add(tag)
            if 2 in value:
                scalars[tag.decode(errors="replace")] = _unpack("<f", value[2])
            elif 8 in value and tag not in self._other_tags and (number := _tensor_scalar(value[8])) is not None:
                scalars[tag.decode(errors="replace")] = number
        time = _unpack("<d", event[1]) if 1 in event else 0.0
        return Event(time, _signed(event.get(2, b"\0")), scalars) if scalars else None


def _tensor_scalar(encoded: bytes) -> float | None:
    tensor = dict(_fields(encoded))
    form = _FORMATS.get(_signed(tensor.get(1, b"\0")))
    if form is None or any(number == 2 for number, _ in _fields(tensor.get(2, b""))):  # it has dimensions
        return None
    if raw := tensor.get(4) or tensor.get(5) or tensor.get(6):
        return _unpack(form, raw)
    if 13 in tensor:
        return _unpack("<e", (_signed(tensor[13]) & 0xFFFF).to_bytes(2, "little"))
    return float(_signed(tensor.get(7) or tensor.get(10) or b"\0"))


def _unpack(form: str, raw: bytes) -> float:
    number = float(struct.unpack_from(form, raw)[0])
    # The shortest decimal for a 32-bit value, so that 0.1 does not come back as 0.10000000149.
    if form == "<f":
        for digits in (6, 7, 8):
            if abs(short := float(f"{number:.{digits}g}")) < 3e38 and struct.pack("<f", short) == raw[:4]:
                return short
    return number


def _fields(message: bytes) -> Iterator[tuple[int, bytes]]:
    """Each field's number and its undecoded value."""
    position = 0
    while position < len(message):
        key, position = _varint(message, position)
        if (kind := key & 7) == _BYTES:
            length, position = _varint(message, position)
        elif kind == _VARINT:
            length = _varint(message, position)[1] - position
        elif kind in (_FIXED32, _FIXED64):
            length = 4 if kind == _FIXED32 else 8
        else:
            raise ValueError(kind)
        yield key >> 3, message[position : position + length]
        position += length


def _varint(data: bytes, position: int) -> tuple[int, int]:
    number = 0
    for shift in range(0, 70, 7):
        number |= (data[position] & 0x7F) << shift
        position += 1
        if data[position - 1] < 0x80:
            return number, position
    raise ValueError("a number is too long")


def _signed(raw: bytes) -> int:
    number = _varint(raw, 0)[0]
    return number - 2**64 if number >= 2**63 else number
