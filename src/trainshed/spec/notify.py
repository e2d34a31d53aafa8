"""A job's `notify`."""

from enum import StrEnum
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from trainshed.spec.fields import EntryName, Input, as_list


class JobEvent(StrEnum):
    STARTED = "JobStarted"
    COMPLETED = "JobCompleted"
    FAILED = "JobFailed"
    TERMINATED = "JobTerminated"
    HANGED = "JobHanged"


def _read_event(value: Any) -> Any:
    events = {event.lower(): event.value for event in JobEvent}
    word = str(value).strip().lower()
    if word not in events:
        raise ValueError(f"{str(value)[:60]!r} is not an event. Use one of: {', '.join(JobEvent)}")
    return events[word]


def _check_events(events: list[JobEvent]) -> list[JobEvent]:
    if not events:
        raise ValueError("is empty, so nothing would be sent. Leave it out for all events")
    return [event for event in JobEvent if event in events]


JobEvents = Annotated[
    list[Annotated[JobEvent, BeforeValidator(_read_event)]], BeforeValidator(as_list), AfterValidator(_check_events)
]


class NotifySpec(Input):
    topic: EntryName
    """A topic of your tenant."""
    events: JobEvents = Field(default_factory=lambda: list(JobEvent))
    """Without it, all."""


#: `notify: team` is short for `notify: {topic: team}`.
Notify = Annotated[
    NotifySpec,
    BeforeValidator(
        lambda value: {"topic": value} if isinstance(value, str) else value, json_schema_input_type=NotifySpec | str
    ),
]
