"""What has happened to a job."""

from trainshed.console.kit.table import Column, Table
from trainshed.console.kit.values import Badge, duration, status
from trainshed.console.pages.jobs.followed import Followed
from trainshed.spec.replies import Event


def events_tab(followed: Followed) -> None:
    def since_submission(event: Event) -> str:
        return f"+{duration((event.time - followed.job.created_at).total_seconds())}"

    shown: list[Column[Event]] = [
        Column("When", lambda event: event.time, "110px"),
        Column("After submission", since_submission, "120px", numeric=True),
        Column("Attempt", lambda event: event.attempt or None, "70px", numeric=True),
        Column("Event", lambda event: Badge("Hang", "bad") if event.type == "hang" else status(event.type), "120px"),
        Column("Message", lambda event: event.message, wraps=True),
    ]
    Table(
        followed.visit,
        "Events",
        shown,
        lambda client, ask: ask.among(
            reversed(client.jobs.events(followed.id).items), lambda e: f"{e.type} {e.message}"
        ),
        key=lambda event: str(event.id),
        seconds=2,
        page_size=50,
    )
