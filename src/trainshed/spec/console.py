"""What the server, the console and the SDK agree on about the console."""

from dataclasses import dataclass, field

from trainshed.spec.replies import Reply

#: Where a one-time link leads.
ENTRANCE = "/enter"
#: From the server to the console and back to the API: the browser's address, after a proof that the server wrote it.
VISITOR_HEADER = "Trainshed-Visitor"


class SignInLink(Reply):
    url: str
    """Signs one browser in to the console, once."""
    link_seconds: float
    """The link works for that long."""


@dataclass(frozen=True)
class ConsoleSetup:
    """What the console's process is told as it starts."""

    api_url: str
    #: Its own, for uploads.
    folder: str
    #: The path of `public_url`, or empty.
    prefix: str
    #: Seals the session cookies, and is the same after a restart.
    key: str = field(repr=False)
