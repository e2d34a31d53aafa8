"""JSON values, read and written so that nothing changes unnoticed: a number keeps its spelling, a repeat is marked."""

import json
from dataclasses import dataclass

from trainshed.datasets.limits import MAX_NESTING
from trainshed.datasets.rows import REPEATED, InvalidRow, Unusable, mark_repeats, shown

_BOOLEANS = {"true": True, "1": True, "1.0": True, "yes": True, "false": False, "0": False, "0.0": False, "no": False}


class TooDeep(Exception):
    """A value nests beyond the limit."""


@dataclass(frozen=True, slots=True)
class Number:
    """A JSON number as it was written: as a reply, 12.50 is not 12.5."""

    written: str


def _plain(value: object) -> object:
    if isinstance(value, Number):
        return json.loads(value.written)
    problem = "gives a key more than once" if value is REPEATED else f"holds {describe(value)}"
    raise InvalidRow(f"a tool or a tool call {problem}")


_DECODER = json.JSONDecoder(object_pairs_hook=mark_repeats, parse_int=Number, parse_float=Number, parse_constant=Number)
_ENCODER = json.JSONEncoder(ensure_ascii=False, allow_nan=False, default=_plain)


def decode_at(text: str, start: int) -> tuple[object, int]:
    """The value that begins at `start`, and where it ends. Raises `JSONDecodeError` or `TooDeep`."""
    try:
        value, end = _DECODER.raw_decode(text, start)
    except RecursionError:
        raise TooDeep from None
    brackets = text.count("[", start, end) + text.count("{", start, end)
    if brackets > MAX_NESTING and _depth(value) > MAX_NESTING:
        raise TooDeep
    return value, end


def decode(text: str) -> object:
    """The one value that `text` holds. Raises `JSONDecodeError` or `TooDeep`."""
    text = text.rstrip()
    value, end = decode_at(text, len(text) - len(text.lstrip()))
    if end < len(text):
        raise json.JSONDecodeError("More text after the record", text, end)
    return value


def encode_line(record: dict[str, object]) -> bytes:
    try:
        return _ENCODER.encode(record).encode() + b"\n"
    except UnicodeEncodeError as error:
        half = ord(error.object[error.start])
        raise InvalidRow(f"\\u{half:04x} is half of a character, such as an emoji cut in two; remove it") from None
    except ValueError:
        raise InvalidRow("a tool or a tool call holds NaN or a number that is too large") from None


def syntax_cause(error: json.JSONDecodeError) -> str:
    return f"not valid JSON: {error.msg.removesuffix(' at').removesuffix(' starting')}"


def as_text(value: object, name: str) -> str:
    """A scalar as it was written. A missing value, which pandas writes as NaN, is empty."""
    if isinstance(value, str):
        return value
    if value is None or value == Number("NaN"):
        return ""
    if isinstance(value, Number):
        return value.written
    if isinstance(value, bool):
        return json.dumps(value)
    raise InvalidRow(f"{name} is {describe(value)}, not text")


def as_boolean(value: object, name: str) -> bool:
    text = as_text(value, name).strip()
    if text.lower() not in _BOOLEANS:
        raise InvalidRow(f"{name} is {shown(text) if text else 'empty'}, not true or false (or 1 or 0)")
    return _BOOLEANS[text.lower()]


def as_list(value: object, name: str) -> list[object]:
    """A list, which may be written as JSON inside text, as it must be in a table. A lone object is a list of one."""
    if isinstance(value, str) and value.strip():
        try:
            value = decode(value)
        except json.JSONDecodeError as error:
            raise InvalidRow(f"{name} should be a list, and its text is {syntax_cause(error)}") from None
        except TooDeep:
            raise InvalidRow(f"{name} nests more than {MAX_NESTING} deep") from None
    if isinstance(value, list):
        return value
    if isinstance(value, dict):
        return [value]
    if as_text(value, name).strip():
        raise InvalidRow(f"{name} is {describe(value)}, not a list")
    return []


def describe(value: object) -> str:
    if isinstance(value, Unusable):
        return "given more than once" if value is REPEATED else "binary data"
    kinds: dict[type, str] = {dict: "an object", list: "a list", str: "text", Number: "a number"}
    return kinds.get(type(value)) or json.dumps(value)


def _depth(value: object) -> int:
    depth, level = 0, [value]
    while containers := [item for item in level if isinstance(item, dict | list)]:
        depth += 1
        level = [child for item in containers for child in (item.values() if isinstance(item, dict) else item)]
    return depth
