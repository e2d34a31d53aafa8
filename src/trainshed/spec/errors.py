"""The errors that users see. The same classes are raised in the services and, after the trip over HTTP, in the SDK."""

from typing import ClassVar

#: The code of a refusal that passes when the server's database is back.
DATABASE_UNAVAILABLE = "database_unavailable"


class TrainshedError(Exception):
    """An operation failed. The message says what is wrong and what to do.

    `code` is stable and meant for programs. `field` is the dotted path of the input at fault, if there is one.
    """

    default_code: ClassVar[str] = "failed"
    http_status: ClassVar[int] = 500

    def __init__(self, message: str, *, code: str | None = None, field: str | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.code = code or self.default_code
        self.field = field


class InvalidInput(TrainshedError):
    """The request itself is wrong, and repeating it unchanged cannot help."""

    default_code = "invalid_input"
    http_status = 422


class TooLarge(InvalidInput):
    default_code = "too_large"
    http_status = 413


class NotFound(InvalidInput):
    default_code = "not_found"
    http_status = 404


class Unauthorized(TrainshedError):
    default_code = "unauthorized"
    http_status = 401


class Forbidden(TrainshedError):
    default_code = "forbidden"
    http_status = 403


class Conflict(TrainshedError):
    """The request is well formed, but its object is not in a state that allows it."""

    default_code = "conflict"
    http_status = 409


class RateLimited(TrainshedError):
    """There were too many failed attempts. A later one may succeed."""

    default_code = "rate_limited"
    http_status = 429
    retry_after_seconds = 1


class Unavailable(TrainshedError):
    """The server cannot be reached or started, or cannot do the work just now."""

    default_code = "unavailable"
    http_status = 503


def error_class(http_status: int) -> type[TrainshedError]:
    """The class that stands for an HTTP status."""
    if http_status == RateLimited.http_status:
        return RateLimited
    for candidate in (InvalidInput, TooLarge, NotFound, Unauthorized, Forbidden, Conflict, Unavailable):
        if candidate.http_status == http_status:
            return candidate
    return InvalidInput if http_status == 400 else TrainshedError
