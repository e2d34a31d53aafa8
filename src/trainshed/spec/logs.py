"""What the server answers about logs."""

from pydantic import Field

from trainshed.spec.replies import Event, Job, Reply


class LogFile(Reply):
    name: str
    """Such as `attempt-1/master-0/model.log`."""
    attempt: int
    replica: str
    size_bytes: int


class LogPreview(Reply):
    """A page of a log. Lines count from 1, and keep their numbers when the size cap removes earlier ones."""

    name: str
    lines: list[str]
    """One line stands for all that the size cap removed."""
    first_line: int
    """Pass it as `before` for the page before this one."""
    next_line: int | None
    """Pass it as `start` for the page after this one. Null on the last."""
    total_lines: int
    numbers: list[int] = Field(default_factory=list)
    """Of each line."""


class Output(Reply):
    """A piece of one replica's output, as a terminal would show it."""

    attempt: int
    replica: str
    lines: list[str]
    """Finished lines. Of a line redrawn with carriage returns, only its last state."""
    live: str | None = None
    """The unfinished line, such as a progress bar. The replica's next piece replaces it."""


#: What a log stream carries, by the name of the server-sent event.
STREAM_EVENTS: dict[str, type[Output | Event | Job]] = {"output": Output, "event": Event, "end": Job}
