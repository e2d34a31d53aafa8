"""Sends one message through Apprise. Loading that takes long, so this module is imported only when needed."""

import logging
import re
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import replace
from typing import Any

from apprise import Apprise, AppriseAsset, NotifyBase, NotifyFormat, NotifyType
from apprise.plugins import url_to_dict
from apprise.plugins.custom_json import NotifyJSON
from apprise.plugins.email import NotifyEmail
from apprise.utils.parse import is_email, parse_emails

from trainshed.notifications.destination import Destination
from trainshed.notifications.failures import explain_failure
from trainshed.notifications.message import Message, as_chat, as_mail, as_short_text
from trainshed.notifications.webhook import SignedWebhook
from trainshed.spec.errors import InvalidInput
from trainshed.spec.notify import JobEvent

_CONNECT_SECONDS, _ANSWER_SECONDS = 10, 20
_SHORT_TEXT_CHARACTERS = 700
#: These show Markdown, but Apprise sends them text as it is.
_UNESCAPED_MARKDOWN = {"NotifyDiscord", "NotifyFluxer", "NotifyMattermost", "NotifyZulip"}
_TYPES: dict[str, NotifyType] = {
    JobEvent.COMPLETED: NotifyType.SUCCESS,
    JobEvent.FAILED: NotifyType.FAILURE,
    JobEvent.TERMINATED: NotifyType.WARNING,
    JobEvent.HANGED: NotifyType.WARNING,
}
# No icon from Apprise's own site, no redirect, no key made on the disk, and no text read as a template or an emoji.
_ASSET = AppriseAsset(
    app_id="Trainshed",
    app_desc="Trainshed",
    app_url="",
    image_url_mask="",
    image_url_logo="",
    image_path_mask=False,
    http_redirects=False,
    pgp_autogen=False,
    pem_autogen=False,
    allow_templates=False,
    interpret_emojis=False,
)

_logged: ContextVar[list[str]] = ContextVar("logged")


class _Listener(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Of what is logged for debugging, the rest is the message itself, which may read like any failure.
        if record.levelno >= logging.WARNING or "Exception" in str(record.msg)[:30]:
            _logged.get([]).append(record.getMessage())


# Both libraries log addresses with their credentials, which must not reach the server's log.
logging.getLogger("urllib3").propagate = False
logging.getLogger("apprise").propagate = False
logging.getLogger("apprise").setLevel(logging.DEBUG)
logging.getLogger("apprise").addHandler(_Listener())


def check_destination(destination: Destination, recipients: Sequence[str]) -> str:
    """The service's name. Nothing is sent. Raises InvalidInput, which never repeats the address."""
    if not recipients:
        return str(_service(destination).service_name)
    for pattern in recipients:
        is_mail = "@" in pattern
        service = _service(replace(destination, address="someone@example.com" if is_mail else "+15555550100"))
        if ("target_email" if is_mail else "target_phone") not in service.template_tokens:
            kind = "e-mail addresses" if is_mail else "phone numbers"
            message = f"recipients: {service.service_name} does not send to {kind}. Leave {pattern!r} out."
            raise InvalidInput(message, field="recipients")
    return str(service.service_name)


def send(destination: Destination, message: Message) -> str | None:
    """Tries once. Returns why it failed, if it did."""
    if "@" in (address := destination.address or "") and not _is_read_rightly(address):
        return "The address is not one that mail can be sent to."
    _logged.set(logged := [])
    try:
        service = _service(destination, message)
        title, body = _words(service, message)
        kind = _TYPES.get(message.event, NotifyType.INFO)
        # Not through `Apprise.notify`, whose one pool of threads a slow service could fill.
        if service.notify(body=body, title=title, notify_type=kind, body_format=NotifyFormat.TEXT):
            return None
    except InvalidInput:
        return "The notifier's address is no longer understood. An administrator must set it again."
    except Exception as error:
        logged.append(str(error))
    return explain_failure(logged)


def _is_read_rightly(address: str) -> bool:
    """Apprise takes the part of an odd address that it understands, which is someone else's."""
    read = [is_email(each) for each in parse_emails([address])]  # type: ignore[no-untyped-call]
    return [each and each["full_email"] for each in read] == [address]


def _words(service: NotifyBase, message: Message) -> tuple[str, str]:
    targets = {name for name in service.template_tokens if name.startswith("target_")}
    if service.body_maxlen <= _SHORT_TEXT_CHARACTERS and "target_phone" in targets:
        return as_short_text(message, service.body_maxlen)
    if isinstance(service, NotifyJSON) or targets in ({"target_email"}, {"target_phone"}):
        return as_mail(message)
    is_known = not _UNESCAPED_MARKDOWN.isdisjoint(kind.__name__ for kind in type(service).__mro__)
    is_sent_as_text = service.resolve_format(NotifyFormat.TEXT) == NotifyFormat.TEXT
    return as_chat(message, escape_markdown=is_known and is_sent_as_text)


def _service(destination: Destination, message: Message | None = None) -> NotifyBase:
    settings: dict[str, Any] = {"cto": _CONNECT_SECONDS, "rto": _ANSWER_SECONDS} | _read_url(destination)
    if destination.address is not None:
        if settings.get("use_wkd"):
            problem = "`wkd` would have the server fetch a key from each subscriber's domain. Remove it"
            raise InvalidInput(f"url: {problem}, or leave out `recipients`.", field="url")
        settings["targets"] = [destination.address]
    try:
        if destination.signing_secret is not None:
            # An empty value removes one of Apprise's own keys.
            settings["payload"] = {"attachments": "", **(message.payload() if message else {})}
            return SignedWebhook(destination.signing_secret, message.id if message else "", **settings, asset=_ASSET)
        service = Apprise.instantiate(settings, asset=_ASSET, suppress_exceptions=False)
    except Exception:
        service = None
    if service is None:
        raise InvalidInput(
            f"url: a part of this {settings['schema']}:// address is missing or wrong, or the service needs a package "
            "that is not installed. Apprise's documentation gives each service's form.",
            field="url",
        )
    if isinstance(service, NotifyEmail) and message is not None:
        service.headers |= {"Trainshed-Delivery": message.id, "Auto-Submitted": "auto-generated"}
    return service


def _read_url(destination: Destination) -> dict[str, Any]:
    url, is_http = destination.url, re.match(r"https?://", destination.url) is not None
    if destination.signing_secret is not None:
        if not is_http:
            raise InvalidInput("url: a signed webhook's address begins with https:// or http://.", field="url")
        url = f"json{url.removeprefix('http')}"
    try:
        settings: dict[str, Any] | None = url_to_dict(url)  # type: ignore[no-untyped-call]
    except Exception:
        settings = None
    if not settings:
        problem = "is not the address of a service that Apprise knows, such as mailtos://USER:PASSWORD@HOST?from=SENDER"
        if is_http and destination.signing_secret is None:
            problem = "is no chat service that Apprise knows. For a webhook, add --signed (`signing_secret`)"
        raise InvalidInput(f"url: {problem}.", field="url")
    if destination.signing_secret is not None:
        # A webhook's query is the receiver's, not options for Apprise.
        own = ("schema", "secure", "host", "port", "user", "password", "fullpath")
        return {name: settings.get(name) for name in own} | {"query": destination.url.partition("?")[2]}
    return settings
