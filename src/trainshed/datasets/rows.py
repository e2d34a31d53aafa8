"""What every reader yields: rows, each with its place in the file, and fields that are looked up by name."""

import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

# Stands for the values of a key or column that is given twice. Which one was meant cannot be known, so using it
# is an error; a repeat that nothing uses does no harm.
REPEATED = object()

_SHOWN_CHARS = 60


class InvalidRow(Exception):
    """One row cannot be used. The message is the cause, as a phrase."""


@dataclass(frozen=True, slots=True)
class Row:
    """A row as the file has it. `line` is where it starts and `record` its position; both count from 1."""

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
        if value is REPEATED:
            raise InvalidRow(f"{shown(key)} is given more than once; rename or remove one")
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
    words = unicodedata.normalize("NFC", name).casefold().replace("-", " ").split()
    return "_".join(words)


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
