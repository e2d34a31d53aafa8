"""What passes over a terminal's WebSocket. Text messages are these, as JSON. Binary ones begin with a `Stream`."""

from enum import IntEnum
from typing import Annotated

from pydantic import BaseModel, Field

from trainshed.spec.fields import Input, Text, Whole
from trainshed.spec.replies import ErrorDetail


class Stream(IntEnum):
    #: With no bytes after it, the end of the input.
    INPUT = 0
    OUTPUT = 1
    ERRORS = 2


class Size(Input):
    """The client sends one whenever its window changes."""

    rows: Annotated[Whole, Field(ge=1, le=10_000)]
    columns: Annotated[Whole, Field(ge=1, le=10_000)]


class Screen(Size):
    term: Annotated[str, Field(pattern=r"^[A-Za-z0-9._+-]{1,64}$")] = "xterm"
    """For the variable TERM."""


class ShellRequest(Input):
    """The client's first message."""

    command: Annotated[list[Text], Field(min_length=1)] = Field(default_factory=lambda: ["bash"])
    screen: Screen | None = None
    """With it, the command has a terminal. Without, it has pipes, and its errors stay apart from its output."""


class ShellState(BaseModel):
    """The server sends one when the command runs, and one with `exit_code` or `error` as its last message."""

    replica: str
    exit_code: int | None = None
    error: ErrorDetail | None = None
    status: int = 200
    """With `error`, the HTTP status that it would have had."""
