"""What the server answers about logs."""

from trainshed.spec.replies import Event, Job, Reply


class LogFile(Reply):
    name: str
    """Such as `attempt-1/master-0/model.log`."""
    attempt: int
    replica: str
    size_bytes: int


class LogPreview(Reply):
    name: str
    lines: list[str]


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
