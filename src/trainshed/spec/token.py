"""What is sent and answered about API tokens and logins."""

import re
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from trainshed.spec.fields import DisplayName, Input, key_error
from trainshed.spec.replies import Reply
from trainshed.spec.units import Duration
from trainshed.spec.user import UserName

USUAL_LIFETIME = timedelta(days=90)


class TokenKind(StrEnum):
    API = "api"
    LOGIN = "login"
    #: The one in server.json.
    OWNER = "owner"


def _check_lifetime(lifetime: timedelta) -> timedelta:
    if not lifetime:
        raise ValueError("is zero, so the token would never work. Give a duration such as 12h or 90d")
    return lifetime


def _check_id(text: str) -> str:
    # It is not quoted, because the likely mistake is to give the token itself.
    if not re.fullmatch(r"[0-9a-z]{1,32}", text):
        raise ValueError("is not a token's id. `trainshed token list` shows the ids")
    return text


TokenId = Annotated[str, AfterValidator(_check_id)]


class TokenChoice(Input):
    id: TokenId


class TokenCreation(Input):
    name: DisplayName
    """What it is for. Several tokens may have one name."""
    expires_in: Annotated[Duration, AfterValidator(_check_lifetime)] = USUAL_LIFETIME
    user: UserName | None = None
    """Without it, the caller."""


class Credentials(Input):
    """A user and a password, or a token."""

    user: str | None = None
    password: str | None = Field(default=None, repr=False)
    token: str | None = Field(default=None, repr=False)
    """Or the ticket of a sign-in link."""

    @model_validator(mode="after")
    def _check_choice(self) -> Self:
        for key, value in {"user": self.user, "password": self.password}.items():
            if self.token and value is not None:
                raise key_error(key, "cannot be given with a token. Give a user and a password, or a token")
            if not self.token and not value:
                raise key_error(key, "is required. Give a user and a password, or a token")
        return self


class Token(Reply):
    id: str
    name: str
    user: str
    kind: str
    """`api`, `login`, or `owner` for the one in server.json."""
    created_at: datetime
    expires_at: datetime | None
    """Null only for the owner's."""


class NewToken(Token):
    token: str = Field(repr=False)
    """It is shown only this once."""
