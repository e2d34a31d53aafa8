"""What a notification says. A job's name and its cause are users' text, and stay text."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from trainshed.spec.notify import JobEvent

_MAX_CAUSE_CHARACTERS = 1000
_VERBS: dict[str, str] = {
    JobEvent.STARTED: "started",
    JobEvent.COMPLETED: "completed",
    JobEvent.FAILED: "failed",
    JobEvent.TERMINATED: "was stopped",
    JobEvent.HANGED: "seems to hang",
}
_TERMINAL_ESCAPE = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")
#: What begins a mention, a tag, a labelled link or an address in one chat or another.
_ACTIVE_IN_CHAT = re.compile(r"[@<\]]|:(?=//)")
_MARKDOWN = re.compile(r"[\\`*_~|\[\]<>#]")


@dataclass(frozen=True)
class Message:
    id: str
    event: str
    time: datetime
    tenant: str
    topic: str
    summary: str
    #: The server's address as its users know it.
    public_url: str
    #: A stable code, as `job explain` gives it.
    cause: str | None = None
    advice: str | None = None
    #: None in a trial.
    job: dict[str, Any] | None = None

    @property
    def link(self) -> str:
        return f"{self.public_url}/jobs/{self.job['id']}" if self.job else f"{self.public_url}/"

    @property
    def command(self) -> str:
        if self.job is None:
            return f"trainshed topic deliveries {self.topic}"
        is_well = self.event in (JobEvent.STARTED, JobEvent.COMPLETED)
        return f"trainshed job {'info' if is_well else 'explain'} {self.job['id']}"

    def payload(self) -> dict[str, Any]:
        """For a program."""
        own = ("id", "event", "tenant", "topic", "job", "cause", "summary", "advice", "link", "command")
        return {name: getattr(self, name) for name in own} | {"time": self.time.isoformat()}


def as_mail(message: Message) -> tuple[str, str]:
    """The title and the body, for a service that shows text as it is."""
    # A mail program decodes =?...?= in a subject.
    title = _headline(message, named=True).replace("=?", "= ?")
    facts = [] if message.job is None else [f"Project {message.job['project']}, submitted by {message.job['owner']}."]
    return title, "\n\n".join([*_remarks(message), *facts, f"{message.link}\n{message.command}"])


def as_chat(message: Message, *, escape_markdown: bool) -> tuple[str, str]:
    """Services treat titles in all kinds of ways, so users' text is only in the body."""
    about = [] if message.job is None else [f"Name: {one_line(message.job['name'])}, by {message.job['owner']}"]
    # A zero-width space shows as nothing, and keeps what it follows from having a meaning.
    text = _ACTIVE_IN_CHAT.sub("\\g<0>\u200b", "\n".join([*about, *_remarks(message)]))
    if escape_markdown:
        text = _MARKDOWN.sub(r"\\\g<0>", text)
    return _headline(message, named=False), f"{text}\n{message.link}\n{message.command}"


def as_short_text(message: Message, max_characters: int) -> tuple[str, str]:
    """For SMS. The cause gives way to the link, which is of no use in part."""
    start = f"{_headline(message, named=False)}: "
    room = max(max_characters - len(start) - len(message.link) - 1, 20)
    return "", f"{start}{one_line(message.summary, room)} {message.link}"


def one_line(text: str, max_characters: int = _MAX_CAUSE_CHARACTERS) -> str:
    kept = (" " if unicodedata.category(each) in ("Cc", "Cs") else each for each in _TERMINAL_ESCAPE.sub("", text))
    line = " ".join("".join(kept).split())
    return line if len(line) <= max_characters else line[: max_characters - 3] + "..."


def _headline(message: Message, *, named: bool) -> str:
    if message.job is None:
        return "A trial from Trainshed"
    job = f"{one_line(message.job['name'])} ({message.job['id']})" if named else message.job["id"]
    return f"Job {job} {_VERBS.get(message.event, message.event)}"


def _remarks(message: Message) -> list[str]:
    return [one_line(text) for text in (message.summary, message.advice) if text]
