"""What the server answers about its own state."""

from trainshed.spec.replies import Reply

OK = "ok"


class Health(Reply):
    status: str
    """`ok`, or `failing` if any check is."""
    checks: dict[str, str]
    """For `database`, `controller` and `disk`: `ok`, or what is wrong."""
