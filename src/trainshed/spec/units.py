"""Sizes and durations as people write them: `512Mi`, `2GB`, `90s`, `1h30m`."""

import re
from collections.abc import Sequence
from datetime import timedelta
from decimal import Decimal
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

_BINARY_BYTES = {"Ti": 2**40, "Gi": 2**30, "Mi": 2**20, "Ki": 2**10}
_DECIMAL_BYTES = {"TB": 10**12, "GB": 10**9, "MB": 10**6, "KB": 10**3, "B": 1}
_SIZE = re.compile(r"(\d{1,19}(?:\.\d{1,9})?)\s*(?:([kmgt])(i?)b?|b)", re.IGNORECASE | re.ASCII)
_MAX_SIZE_BYTES = 2**60

_SECONDS = {"d": 86400, "h": 3600, "m": 60, "s": 1}
_DURATION_PART = r"(\d{1,12}(?:\.\d{1,9})?)\s*([dhms])\s*"
_MAX_DURATION = timedelta(days=3650)


def parse_size(value: object) -> int:
    """Bytes. A bare number is refused: whoever writes `memory: 16` does not mean 16 bytes."""
    match = _SIZE.fullmatch(value.strip()) if isinstance(value, str) else None
    if match is None:
        raise ValueError(f"{value!r} is not a size. Write a number and a unit, such as 512Mi, 2Gi or 2GB")
    number, prefix, binary = match.groups()
    power = "kmgt".index(prefix.lower()) + 1 if prefix else 0
    size_bytes = int(Decimal(number) * (1024 if binary else 1000) ** power)
    if not 0 < size_bytes <= _MAX_SIZE_BYTES:
        raise ValueError(f"{value!r} is out of range. Write a size such as 512Mi, 2Gi or 2GB")
    return size_bytes


def format_size(size_bytes: int) -> str:
    """The shortest text that `parse_size` reads back as exactly this size."""
    units = _BINARY_BYTES | _DECIMAL_BYTES
    return min((f"{size_bytes // size}{unit}" for unit, size in units.items() if size_bytes % size == 0), key=len)


def describe_size(size_bytes: int) -> str:
    """A rounded size for people."""
    for unit, size in _BINARY_BYTES.items():
        if size_bytes >= size:
            return f"{size_bytes / size:.1f}".removesuffix(".0") + f" {unit}B"
    return f"{size_bytes} B"


def parse_duration(value: object) -> timedelta:
    """A bare number counts seconds."""
    text = str(value.total_seconds() if isinstance(value, timedelta) else value).strip().lower()
    if text[-1:].isdigit() and not re.search("[dhms]", text):
        text += "s"
    if not re.fullmatch(f"(?:{_DURATION_PART}){{1,4}}", text, re.ASCII):
        raise ValueError(f"{value!r} is not a duration. Write a number and a unit, such as 90s, 30m, 6h or 2d")
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))
    if seconds > _MAX_DURATION.total_seconds():
        raise ValueError(f"{value!r} is too long. The most is {format_duration(_MAX_DURATION)}")
    return timedelta(seconds=seconds)


def format_duration(duration: timedelta) -> str:
    """Text that `parse_duration` reads back as exactly this duration."""
    seconds = duration.total_seconds()
    for unit, length in _SECONDS.items():
        if seconds and seconds % length == 0:
            return f"{int(seconds // length)}{unit}"
    return f"{seconds:f}".rstrip("0").removesuffix(".") + "s"


def describe_duration(seconds: float) -> str:
    """A rounded duration for people: its two largest units."""
    if seconds < 10:
        return f"{max(seconds, 0):.1f}s"
    parts: list[str] = []
    rest = round(seconds)
    for unit, length in _SECONDS.items():
        count, rest = divmod(rest, length)
        if count or parts:
            parts.append(f"{count}{unit}")
    return " ".join(parts[:2])


def plural(noun: str) -> str:
    return f"{noun[:-1]}ies" if noun.endswith(("ry", "cy")) else f"{noun}s"


def count(number: float, noun: str) -> str:
    """`1 GPU`, `2 GPUs`, `0.5 CPUs`."""
    return f"{number:,.10g} {noun}{'' if number == 1 else 's'}"


def describe_resources(cpus: float, memory_bytes: int | None, gpus: Sequence[int], share: tuple[int, int]) -> str:
    """`share` is the percentage of each card's compute and memory."""
    parts = [count(cpus, "CPU")]
    if memory_bytes is not None:
        parts.append(f"{describe_size(memory_bytes)} of memory")
    parts.append(f"{count(len(gpus), 'GPU')} (device {','.join(map(str, gpus))})" if gpus else "no GPU")
    shared = f" at {share[0]}% of compute and {share[1]}% of memory" if gpus and share != (100, 100) else ""
    return ", ".join(parts) + shared


Size = Annotated[
    int,
    PlainValidator(parse_size),
    PlainSerializer(format_size, return_type=str),
    WithJsonSchema({"type": "string", "examples": ["512Mi", "2Gi", "2GB"]}),
]
Duration = Annotated[
    timedelta,
    PlainValidator(parse_duration),
    PlainSerializer(format_duration, return_type=str),
    WithJsonSchema({"type": ["string", "number"], "examples": ["90s", "30m", "6h", "2d"]}),
]
