"""Puts an error down to a field of the request."""

from collections.abc import Iterator
from contextlib import contextmanager

from trainshed.spec.errors import InvalidInput


@contextmanager
def about(field: str) -> Iterator[None]:
    """A wrong name in a spec makes the spec invalid; it is not a request for something that is not there."""
    try:
        yield
    except InvalidInput as error:
        raise InvalidInput(f"{field}: {error.message}", code=error.code, field=field) from None
