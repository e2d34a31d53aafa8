"""A layout says which columns of a file play which part in a record."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from trainshed.datasets.rows import Fields, InvalidRow
from trainshed.datasets.values import as_text, describe

# The row's value is a list of turns and has no name of its own.
LIST_ROW_KEY = "dialogue"

Kind = Literal["examples", "pairs", "labelled", "prompts"]

STAGES: Mapping[Kind, tuple[str, ...]] = {
    "examples": ("sft", "ppo"),
    "pairs": ("dpo", "rm"),
    "labelled": ("kto",),
    "prompts": ("ppo",),
}


@dataclass(frozen=True)
class Column:
    key: str
    name: str  # for messages

    def read(self, fields: Fields) -> object:
        return fields.get(self.key)

    def absence(self, fields: Fields) -> InvalidRow:
        return InvalidRow(f"{self.name} is {'empty' if self.key in fields else 'missing'}")


@dataclass(frozen=True)
class Template:
    """Fixed text and columns, one after another."""

    pieces: tuple[str | Column, ...]
    name: str

    def read(self, fields: Fields) -> object:
        """The filled text; or nothing if all its columns are blank, since the fixed text alone is no example."""
        cells = {piece: as_text(piece.read(fields), piece.name) for piece in self.pieces if isinstance(piece, Column)}
        if cells and not any(cell.strip() for cell in cells.values()):
            return ""
        return "".join(piece if isinstance(piece, str) else cells[piece] for piece in self.pieces)

    def absence(self, fields: Fields) -> InvalidRow:
        return InvalidRow(f"every column of the {self.name} is empty")


Source = Column | Template


@dataclass(frozen=True)
class Layout:
    """The conversation is `system`, `history`, `messages` or `prompt`, and `response`, in that order."""

    form: str
    kind: Kind
    system: Source | None = None
    history: Column | None = None
    messages: Column | None = None
    prompt: Source | None = None
    details: tuple[Column, ...] = ()  # put after the prompt, each on a new line
    questions: Column | None = None  # a list of prompts, each after the first following up on a reply not given
    response: Source | None = None
    pair: tuple[Source, Source] | None = None  # chosen, rejected
    label: Source | None = None
    tools: Column | None = None
    instruction: str | None = None  # put before the user's first turn


def fields_of(value: object) -> Fields:
    if isinstance(value, list):
        return Fields({LIST_ROW_KEY: value})
    if isinstance(value, dict):
        return Fields(value)
    raise InvalidRow(f"the record is {describe(value)}, not an object with named fields")
