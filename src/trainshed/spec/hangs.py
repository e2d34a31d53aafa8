"""`hang_timeout`: a duration, or `off`."""

from datetime import timedelta
from typing import Annotated

from pydantic import PlainSerializer, PlainValidator, WithJsonSchema

from trainshed.spec.units import format_duration, parse_duration

#: Begins the message of a hang that is only warned of.
SUSPECTED = "It seems to hang"
_OFF = ("off", "false", "no", "never", "none")


def _parse(value: object) -> timedelta:
    """Zero stands for `off`, which YAML 1.1 writers turn into false."""
    if str(value).strip().lower() in _OFF:
        return timedelta(0)
    try:
        return parse_duration(value)
    except ValueError as error:
        raise ValueError(f"{error}, or off") from None


HangTimeout = Annotated[
    timedelta,
    PlainValidator(_parse),
    PlainSerializer(lambda duration: format_duration(duration) if duration else "off", return_type=str),
    WithJsonSchema({"type": ["string", "number"], "examples": ["10m", "2h", "off"]}),
]
