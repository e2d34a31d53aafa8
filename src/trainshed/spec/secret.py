"""What is sent and answered about secrets. No answer holds a value."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, Field

from trainshed.spec.fields import Input, Text, matching
from trainshed.spec.replies import Reply
from trainshed.spec.units import describe_size

#: Half of what Linux allows one environment variable.
MAX_SECRET_BYTES = 64 * 2**10


def _check_size(value: str) -> str:
    if not value:
        raise ValueError("is empty. Give the secret's value")
    if len(value.encode()) > MAX_SECRET_BYTES:
        raise ValueError(f"is larger than {describe_size(MAX_SECRET_BYTES)}, the limit. Keep large data in a file")
    return value


_RULE = "a secret's name. Use 1 to 63 of A-Z, a-z, 0-9, '.', '_' and '-', not starting with '.' or '-'"
SecretName = Annotated[Text, AfterValidator(matching(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,62}", _RULE))]


class SecretChoice(Input):
    name: SecretName


class SecretValue(Input):
    value: Annotated[str, AfterValidator(_check_size)] = Field(repr=False)


class Secret(Reply):
    name: str
    project: str | None
    """The project that it is shared with. Null for a personal one."""
    owner: str
    """Who first set it."""
    updated_at: datetime
