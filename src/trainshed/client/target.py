"""Which server a client talks to, and as whom."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import httpx

from trainshed.client.stored_login import read_login
from trainshed.home import Home
from trainshed.spec.errors import InvalidInput
from trainshed.spec.network import is_loopback


@dataclass(frozen=True)
class Target:
    """Has a `url`, or a `home` on this machine."""

    url: str | None = None
    home: Home | None = None
    token: str | None = field(default=None, repr=False)
    tenant: str | None = None
    #: The address is that of the stored login.
    is_stored: bool = False
    #: From the console: the headers that say for which browser it acts. Such a client is not on the server's machine.
    visitor: Mapping[str, str] | None = field(default=None, repr=False)


def choose_target(url: str | None, token: str | None, home: Path | None, tenant: str | None) -> Target:
    """The first of: `url`, `home`, TRAINSHED_URL, TRAINSHED_HOME, the stored login, and the default home."""
    if home is not None:
        return Target(url=url or None, home=None if url else Home(home), token=token, tenant=tenant)
    url = url or os.environ.get("TRAINSHED_URL")
    token = token or os.environ.get("TRAINSHED_TOKEN")
    tenant = tenant or os.environ.get("TRAINSHED_TENANT")
    if url:
        if not token and (login := read_login()) and login.url == server_url(url):
            token = login.token
        return Target(url=url, token=token, tenant=tenant)
    if not os.environ.get("TRAINSHED_HOME") and (login := read_login()):
        return Target(url=login.url, token=token or login.token, tenant=tenant, is_stored=True)
    return Target(home=Home.from_environment(), token=token, tenant=tenant)


def server_url(text: str, *, source: str = "TRAINSHED_URL") -> str:
    """One spelling for each server's address."""
    try:
        url = httpx.URL(text.strip().rstrip("/").removesuffix("/api/v1"))
    except (httpx.InvalidURL, UnicodeError):
        url = httpx.URL()
    if url.scheme not in ("http", "https") or not url.host or (url.port or 0) > 65535:
        raise InvalidInput(f"{source}: {text!r} is not an address such as http://127.0.0.1:8470.")
    return str(url)


def is_in_the_clear(url: str) -> bool:
    """Whether what is sent there crosses a network unencrypted."""
    parts = httpx.URL(url.strip())
    return parts.scheme == "http" and not is_loopback(parts.host)
