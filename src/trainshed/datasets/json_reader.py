"""Rows from JSON Lines, and from a JSON document of any size."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from typing import TextIO

from trainshed.datasets import limits
from trainshed.datasets.decoding import BOM, NOT_UTF8, is_undecoded, numbered_lines
from trainshed.datasets.rows import Row, shown
from trainshed.datasets.values import TooDeep, decode, decode_at, syntax_cause
from trainshed.spec.errors import InvalidInput

_SPACE = re.compile(rf"[\s{BOM}]*")
_LINES_TO_JUDGE = 20
# Enough past the limit that a record within it never meets the end of the buffer in the middle of a token.
_LOOKAHEAD_CHARS = limits.MAX_RECORD_CHARS + 64


def is_json_lines(head: str) -> bool:
    """Whether a file that starts like this has one record a line, even if its first line is broken."""
    lines = [match[0] for match in islice(re.finditer(r"^.*\S.*", head, re.MULTILINE), _LINES_TO_JUDGE)]
    if lines[0].lstrip().startswith("["):
        return len(lines) > 1 and any(line.startswith("[") and _is_whole(line) for line in lines[:2])
    return _is_whole(lines[0]) or any(line.startswith("{") and _is_whole(line) for line in lines[1:])


def read_json_lines(text: TextIO) -> Iterator[Row]:
    record = 0
    for number, line in numbered_lines(text):
        # Files joined with `cat` keep each part's byte-order mark.
        line = line.lstrip(BOM)
        if line.strip():
            record += 1
            yield _line_row(line, number, record)


def read_json(text: TextIO) -> Iterator[Row]:
    """The items of a top-level list, or top-level objects that follow one another."""
    cursor = _Cursor(text)
    while cursor.peek():
        if not cursor.take("["):
            yield cursor.row()
            continue
        while not cursor.take("]"):
            yield cursor.row()
            if not cursor.take(",") and cursor.peek() != "]":
                raise cursor.refusal("not valid JSON: Expecting ',' or ']'")


def _is_whole(line: str) -> bool:
    try:
        decode(line)
    except (json.JSONDecodeError, TooDeep):
        return False
    return True


def _line_row(line: str, number: int, record: int) -> Row:
    if is_undecoded(line):
        return Row(number, record, problem=NOT_UTF8)
    try:
        return Row(number, record, decode(line))
    except json.JSONDecodeError as error:
        return Row(number, record, problem=f"{syntax_cause(error)} at column {error.pos + 1}")
    except TooDeep:
        raise limits.nested_too_deeply(f"The record at line {number}") from None


class _Cursor:
    """A place in a JSON document, of which only a window is in memory."""

    def __init__(self, text: TextIO) -> None:
        self._text = text
        self._window = ""
        self._position = 0
        self._exhausted = False
        self._line = 1
        self._record = 0

    def peek(self) -> str:
        """The next character that is not white space; empty at the end."""
        while True:
            self._fill()
            space = _SPACE.match(self._window, self._position)
            if not space or not space[0]:
                return self._window[self._position : self._position + 1]
            self._advance(space.end())

    def take(self, character: str) -> bool:
        found = self.peek() == character
        self._position += found
        return found

    def row(self) -> Row:
        self.peek()
        start, line = self._position, self._line
        try:
            value, end = decode_at(self._window, start)
        except TooDeep:
            raise limits.nested_too_deeply(f"The record at line {line}") from None
        except json.JSONDecodeError as error:
            # The position of an unterminated string is its start, though it ran to the end of the window.
            reached = len(self._window) if error.msg.startswith("Unterminated") else error.pos
            if reached - start > limits.MAX_RECORD_CHARS:
                raise limits.record_too_large(line) from None
            self._advance(error.pos)
            raise self.refusal(syntax_cause(error)) from None
        if end - start > limits.MAX_RECORD_CHARS:
            raise limits.record_too_large(line)
        self._advance(end)
        self._record += 1
        if is_undecoded(self._window[start:end]):
            return Row(line, self._record, problem=NOT_UTF8)
        return Row(line, self._record, value)

    def refusal(self, cause: str) -> InvalidInput:
        """After a syntax error there is no telling where the next record starts, so it cannot be skipped."""
        rest = self._window[self._position : self._position + 30].strip()
        place = f"before {shown(rest)}" if rest else "at the end of the file, which may have been cut short"
        return InvalidInput(
            f"Line {self._line} is {cause}, {place}. Correct it and add the file again.",
            code="invalid_json",
            field="file",
        )

    def _advance(self, position: int) -> None:
        self._line += self._window.count("\n", self._position, position)
        self._position = position

    def _fill(self) -> None:
        if not self._exhausted and len(self._window) - self._position < _LOOKAHEAD_CHARS:
            more = self._text.read(_LOOKAHEAD_CHARS)
            self._window = self._window[self._position :] + more
            self._position = 0
            self._exhausted = not more
