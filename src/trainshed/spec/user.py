"""What is sent and answered about users."""

from datetime import datetime
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator, Field

from trainshed.spec.fields import Input, Text, any_case, matching
from trainshed.spec.replies import Reply
from trainshed.spec.roles import Role
from trainshed.spec.tenant import TenantName

#: The administrator that a fresh server starts with, whose token is in server.json.
OWNER = "admin"

_MIN_PASSWORD_CHARACTERS = 8
_MAX_PASSWORD_CHARACTERS = 1024


def _check_password(password: str) -> str:
    if not _MIN_PASSWORD_CHARACTERS <= len(password) <= _MAX_PASSWORD_CHARACTERS:
        problem = "short" if len(password) < _MIN_PASSWORD_CHARACTERS else "long"
        raise ValueError(f"is too {problem}. Use {_MIN_PASSWORD_CHARACTERS} to {_MAX_PASSWORD_CHARACTERS} characters")
    return password


# ASCII, so that no name can pass for another in the audit trail.
_RULE = "a user's name. Use 1 to 63 of A-Z, a-z, 0-9, '.', '_', '@' and '-', starting with a letter or a digit"
UserName = Annotated[Text, AfterValidator(matching(r"[A-Za-z0-9][A-Za-z0-9._@-]{0,62}", _RULE))]
AnyCaseRole = Annotated[Role, BeforeValidator(any_case)]


class UserChoice(Input):
    name: UserName


class UserCreation(Input):
    name: UserName
    tenant: TenantName | None = None
    """Without it, the caller's."""
    role: AnyCaseRole = Role.MEMBER


class UserChange(Input):
    """What is left out stays as it is."""

    role: AnyCaseRole | None = None
    disabled: bool | None = None


class PasswordChange(Input):
    password: Annotated[str, AfterValidator(_check_password)] = Field(repr=False)
    old_password: str | None = Field(default=None, repr=False)
    """Needed to replace one's own."""


class User(Reply):
    name: str
    tenant: str
    role: str
    disabled: bool
    has_password: bool


class NewUser(User):
    token: str = Field(repr=False)
    """The user's first token. It is shown only this once."""
    token_expires_at: datetime
