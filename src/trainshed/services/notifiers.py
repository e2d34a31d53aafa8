"""Notifiers: the outside services that an administrator has put in the catalog. Their addresses never leave here."""

import json
from collections.abc import Mapping
from fnmatch import fnmatchcase

from sqlalchemy import select
from sqlalchemy.orm import Session

from trainshed.db.resources import EntryRow
from trainshed.db.topics import SubscriptionRow
from trainshed.notifications.destination import Destination
from trainshed.services.context import Context
from trainshed.services.entries import NOUNS, entry_row, usable_entry
from trainshed.services.entry_keys import read_encrypted, store_encrypted
from trainshed.spec.catalog import EntrySpec, NotifierSpec
from trainshed.spec.errors import InvalidInput
from trainshed.spec.topic import is_signing_secret

KEYS = ("url", "signing_secret")
_MAX_URL_CHARACTERS = 4000


def unquotable(settings: object) -> object:
    """Refuses what parsing would refuse by showing a credential."""
    if not isinstance(settings, Mapping):
        raise InvalidInput("Send the notifier's settings as a JSON object.")
    for key in KEYS:
        value = settings.get(key)
        if value is not None and not (isinstance(value, str) and value.isprintable()):
            raise InvalidInput(f"{key}: is not one line of text.", field=key)
    if len(settings.get("url") or "") > _MAX_URL_CHARACTERS:
        raise InvalidInput(f"url: is longer than {_MAX_URL_CHARACTERS} characters.", field="url")
    if settings.get("signing_secret") is not None and not is_signing_secret(settings["signing_secret"]):
        raise InvalidInput("signing_secret: write whsec_ and 24 to 64 random bytes in base64.", field="signing_secret")
    if "://" in str(settings.get("name")):
        raise InvalidInput("name: give a name, such as mail. The address comes from standard input.", field="name")
    return {key: value if key in NotifierSpec.model_fields else None for key, value in settings.items()}


def store_destination(ctx: Context, session: Session, row: EntryRow, spec: EntrySpec) -> None:
    """A new `url` drops the old signing secret, which was shared with another receiver."""
    if not isinstance(spec, NotifierSpec):
        return
    from trainshed.notifications.sending import check_destination

    if spec.url:
        url, signing_secret = spec.url.strip(), spec.signing_secret or None
    elif row.encrypted is not None:
        stored = _decrypt(ctx, row, None)
        url, signing_secret = stored.url, spec.signing_secret or stored.signing_secret
    else:
        raise InvalidInput("url: is required. Give the service's address, as Apprise writes it.", field="url")
    row.settings = row.settings | {"service": check_destination(Destination(url, signing_secret), spec.recipients)}
    store_encrypted(ctx, session, row, json.dumps([url, signing_secret]))


def check_subscriber(session: Session, tenant: str, notifier: str, address: str | None) -> None:
    """Raises InvalidInput unless the tenant may send there."""
    recipients = usable_entry(session, NotifierSpec, notifier, tenant, "notifier").recipients
    allowed = f"the notifier {notifier!r} sends to {', '.join(recipients)}"
    if address is None:
        problem = f"is required: {allowed}. Give yours" if recipients else None
    elif not recipients:
        problem = f"the notifier {notifier!r} has a fixed destination. Leave the address out"
    else:
        is_allowed = any(fnmatchcase(address.lower(), pattern.lower()) for pattern in recipients)
        problem = None if is_allowed else f"is not allowed: {allowed}. An administrator can allow more"
    if problem:
        raise InvalidInput(f"address: {problem}.", field="address")


def destination_of(ctx: Context, session: Session, subscription: SubscriptionRow) -> Destination:
    """Checked anew for each message, since an administrator may have narrowed the notifier."""
    check_subscriber(session, subscription.topic.tenant.name, subscription.notifier, subscription.address)
    row = entry_row(session, NOUNS[NotifierSpec], subscription.notifier)
    assert row is not None
    return _decrypt(ctx, row, subscription.address)


def subscriber_of(session: Session, notifier: str) -> str | None:
    """What keeps a notifier from being deleted."""
    subscription = session.scalar(select(SubscriptionRow).where(SubscriptionRow.notifier == notifier).limit(1))
    if subscription is None:
        return None
    topic = subscription.topic
    command = f"TRAINSHED_TENANT={topic.tenant.name} trainshed topic unsubscribe {topic.name} {subscription.id}"
    return f"the topic {topic.name!r} sends through it. End that with `{command}`"


def _decrypt(ctx: Context, row: EntryRow, address: str | None) -> Destination:
    url, signing_secret = json.loads(read_encrypted(ctx, row, "address", "--url"))
    return Destination(url, signing_secret, address)
