"""What the readers of both kinds of Excel file offer."""

from collections.abc import Generator, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from trainshed.datasets.rows import Unusable

Cell = str | Unusable


@dataclass(frozen=True, slots=True)
class SheetRow:
    number: int  # as Excel shows it, from 1
    cells: dict[int, Cell]  # by column, from 0
    hidden: bool = False
    has_error: bool = False  # a cell shows #N/A or the like


class Merge(NamedTuple):
    """Cells joined into one. Only the first holds the text."""

    first_row: int
    last_row: int
    column: int


class Workbook(Protocol):
    @property
    def sheets(self) -> Mapping[str, bool]:
        """Whether each sheet is visible, by its name and in order."""

    def rows(self, sheet: str) -> Generator[SheetRow, None, None]: ...

    def merges(self, sheet: str) -> Iterable[Merge]: ...
