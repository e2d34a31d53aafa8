"""Network addresses as people write them."""

import ipaddress
import re
from typing import Annotated

from pydantic import AfterValidator, BeforeValidator

from trainshed.spec.fields import as_list


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _check_network(text: str) -> str:
    try:
        return str(ipaddress.ip_network(text, strict=False))
    except ValueError:
        raise ValueError(f"{text[:100]!r} is not an IP address or a network, such as 127.0.0.1 or 10.0.0.0/8") from None


Networks = Annotated[tuple[Annotated[str, AfterValidator(_check_network)], ...], BeforeValidator(as_list)]


def _check_public_url(text: str) -> str:
    if not re.fullmatch(r"https?://[A-Za-z0-9.:\[\]_-]+(/[A-Za-z0-9._~%/-]*)?", text):
        raise ValueError("is not an address such as https://trainshed.example.com, with no login and no query")
    return text.rstrip("/")


PublicUrl = Annotated[str, AfterValidator(_check_public_url)]
