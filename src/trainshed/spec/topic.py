"""What is sent and answered about topics, their subscriptions and their deliveries."""

import base64
import re
import secrets
from datetime import datetime
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, Field

from trainshed.spec.fields import EntryName, Input, matching
from trainshed.spec.notify import JobEvent, JobEvents
from trainshed.spec.replies import Reply

#: The `event` of a delivery that `topic test` made.
TRIAL = "Test"
SECRET_PREFIX = "whsec_"

# Narrower than mail allows: `%`, `!` and quotes can route a message on to another domain, and Apprise reads
# o'brien@ as brien@.
_ADDRESS = r"[A-Za-z0-9_][A-Za-z0-9._+-]{0,63}@[A-Za-z0-9][A-Za-z0-9.-]{0,180}[A-Za-z0-9]|\+[0-9]{7,15}"
_PATTERN = r"[A-Za-z0-9._+*-]{1,64}@[A-Za-z0-9.*-]{1,180}|\+[0-9]{0,15}\*?"

Address = Annotated[
    str, AfterValidator(matching(_ADDRESS, "one e-mail address, or a phone number such as +447700900123"))
]
AddressPattern = Annotated[
    str, AfterValidator(matching(_PATTERN, "a pattern of recipients, such as *@example.com or +44*"))
]


def draw_signing_secret() -> str:
    return SECRET_PREFIX + base64.b64encode(secrets.token_bytes(32)).decode()


def is_signing_secret(text: str) -> bool:
    base64_of_24_to_64_bytes = r"([A-Za-z0-9+/]{4}){8,21}([A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"
    return re.fullmatch(SECRET_PREFIX + base64_of_24_to_64_bytes, text) is not None


class TopicCreation(Input):
    name: EntryName


class SubscriptionCreation(Input):
    notifier: EntryName
    address: Address | None = None
    """For a notifier that has `recipients`."""
    events: JobEvents = Field(default_factory=lambda: list(JobEvent))
    """It gets those that the job names too. Without it, all."""


class Subscription(Reply):
    id: str
    notifier: str
    address: str | None
    """Null for a notifier with a fixed destination. Only its owner and managers are shown it whole."""
    events: list[str]
    owner: str


class Topic(Reply):
    name: str
    owner: str
    subscriptions: list[Subscription]


class DeliveryStatus(StrEnum):
    PENDING = "pending"
    DELIVERED = "delivered"
    FAILED = "failed"


class Delivery(Reply):
    """One message to one subscriber."""

    id: str
    """The same in every try, so that a receiver can drop a repeat."""
    subscription: str
    notifier: str
    address: str | None
    event: str
    job: str | None
    status: str
    """`pending`, `delivered`, or `failed` once it is given up."""
    tries: int
    error: str | None
    """Why the last try failed."""
    created_at: datetime
    next_try_at: datetime | None
    ended_at: datetime | None
