"""Writes scalars in the form of an event file, for metrics that a job reported in another way."""

import ctypes
import struct

from trainshed.agent.metrics.event_records import checksum


def scalar_record(tag: str, time: float, step: int, value: float) -> bytes:
    # c_float turns what is too large for 32 bits into infinity, where `struct` would raise.
    scalar = _nested(1, tag.encode()) + b"\x15" + struct.pack("<f", ctypes.c_float(value).value)
    event = b"\x09" + struct.pack("<d", time) + b"\x10" + _varint(step % 2**64) + _nested(5, _nested(1, scalar))
    length = struct.pack("<Q", len(event))
    return length + struct.pack("<I", checksum(length)) + event + struct.pack("<I", checksum(event))


def _nested(field: int, content: bytes) -> bytes:
    return _varint(field << 3 | 2) + _varint(len(content)) + content


def _varint(number: int) -> bytes:
    encoded = bytearray()
    while number >= 0x80:
        encoded.append(number & 0x7F | 0x80)
        number >>= 7
    return bytes([*encoded, number])
