"""What every reader yields: rows, each with its place in the file, and fields that are looked up by name."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache


@dataclass(frozen=True, slots=True)
class Unusable:
    """Stands for a value that cannot be known. Using it makes the row invalid; one that nothing uses does no harm."""

    cause: str  # follows the column's name


REPEATED = Unusable("is given more than once; rename or remove one")

_SHOWN_CHARS = 60


class InvalidRow(Exception):
    """One row cannot be used. The message is the cause, as a phrase."""


@dataclass(frozen=True, slots=True)
class Row:
    """A row as the file has it. `line` is where it starts, or a sheet's row; `record` its position. Both from 1."""

    line: int
    record: int
    value: object = None
    problem: str | None = None


class Fields:
    """The fields of a row or a turn, found however their names are spelled. Remembers which were never read."""

    def __init__(self, values: Mapping[str, object]) -> None:
        self._values: dict[str, object] = {}
        self._unread: dict[str, str] = {}
        self._nested: list[Fields] = []
        for name, value in values.items():
            key = column_key(name)
            self._values[key] = REPEATED if key in self._values else value
            self._unread[key] = name

    def __contains__(self, key: str) -> bool:
        return key in self._values

    def get(self, key: str) -> object:
        """The value under a `column_key`, or None."""
        self._unread.pop(key, None)
        value = self._values.get(key)
        if isinstance(value, Unusable):
            raise InvalidRow(f"{shown(key)} {value.cause}")
        return value

    def nested(self, values: Mapping[str, object]) -> "Fields":
        """The fields of an object inside this one. Its unread names count as this one's."""
        self._nested.append(Fields(values))
        return self._nested[-1]

    def unread(self) -> Iterator[str]:
        """The names, as written, of the fields that hold something and were not read."""
        yield from (name for key, name in self._unread.items() if not is_blank(self._values[key]))
        for fields in self._nested:
            yield from fields.unread()


def column_key(name: str) -> str:
    """One spelling for 'KTO Tag', ' kto-tag ' and 'kto_tag'."""
    return _remembered_key(name) if len(name) <= _SHOWN_CHARS else _key(name)


def _key(name: str) -> str:
    words = unicodedata.normalize("NFC", name).casefold().replace("-", " ").split()
    return "_".join(words)


# Every row has the same few names.
_remembered_key = lru_cache(maxsize=4096)(_key)


def mark_repeats(pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    values: dict[str, object] = {}
    for name, value in pairs:
        values[name] = REPEATED if name in values else value
    return values


def is_blank(value: object) -> bool:
    return not value.strip() if isinstance(value, str) else value is None or value == []


def shown(text: str) -> str:
    """A piece of the user's file, made short and printable for a message."""
    return repr(text if len(text) <= _SHOWN_CHARS else text[:_SHOWN_CHARS] + "...")
