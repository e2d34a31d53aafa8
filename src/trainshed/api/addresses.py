"""Where a request really came from."""

import hmac
import re
from collections.abc import Sequence
from ipaddress import IPv4Address, IPv6Address, ip_address, ip_network

from starlette.requests import HTTPConnection

from trainshed.services.context import Context
from trainshed.spec.console import VISITOR_HEADER

# Some proxies add the client's port.
_WITH_PORT = re.compile(r"\[(.+)\](?::\d+)?|([\d.]+):\d+")


def caller_address(ctx: Context, request: HTTPConnection) -> str:
    """For a request that the console makes, that of the browser."""
    given = request.headers.get(VISITOR_HEADER, "")
    if given and hmac.compare_digest(given.encode(), vouch_for(ctx, address := given.partition(" ")[2]).encode()):
        return address
    peer = request.client.host if request.client else ""
    return client_address(peer, request.headers.getlist("x-forwarded-for"), ctx.settings.trusted_proxies)


def vouch_for(ctx: Context, address: str) -> str:
    return f"{hmac.new(ctx.visitor_key, address.encode(), 'sha256').hexdigest()} {address}"


def client_address(peer: str, forwarded_for: Sequence[str], trusted_proxies: Sequence[str]) -> str:
    """The nearest address that is not a trusted proxy's.

    Each proxy appends the address that it saw to X-Forwarded-For. Whatever stands before that, the client wrote.
    """
    networks = [ip_network(network) for network in trusted_proxies]
    nearest_first = [peer, *reversed(",".join(forwarded_for).split(","))]
    found = "unknown"
    for address in map(_parse, nearest_first):
        if address is None:
            break
        found = str(address)
        if not any(address in network for network in networks):
            break
    return found


def _parse(text: str) -> IPv4Address | IPv6Address | None:
    if match := _WITH_PORT.fullmatch(text.strip()):
        text = match[1] or match[2]
    try:
        address = ip_address(text.strip().partition("%")[0])
    except ValueError:
        return None
    # A listener on `::` sees IPv4 clients in this form.
    return address.ipv4_mapped or address if isinstance(address, IPv6Address) else address
