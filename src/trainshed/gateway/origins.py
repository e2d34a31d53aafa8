"""Whether a request comes from the console's own pages, under a name that is really this server's."""

import ipaddress
import socket
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection

from trainshed.settings import Settings


class Origins:
    def __init__(self, settings: Settings) -> None:
        self._public = urlsplit((settings.public_url or "").lower())
        self._names = {"localhost", socket.gethostname().lower(), settings.host.lower(), self._public.hostname}

    def is_our_host(self, request: HTTPConnection) -> bool:
        """Another site can point a name of its own at this server. It cannot do that with an address, or under TLS."""
        try:
            name = urlsplit(f"//{request.headers.get('host', '')}").hostname or ""
            return (
                name in self._names or request.scope["scheme"] in ("https", "wss") or bool(ipaddress.ip_address(name))
            )
        except ValueError:
            return False

    def is_from_our_pages(self, request: HTTPConnection) -> bool:
        """SameSite does not tell ports apart, so a page on another port of this host does send the cookie."""
        if request.scope.get("method") in ("GET", "HEAD"):
            is_link = request.headers.get("sec-fetch-dest") == "document"
            return is_link or request.headers.get("sec-fetch-site", "none") in ("none", "same-origin")
        scheme = "https" if self.is_encrypted(request) else "http"
        ours = (
            f"{scheme}://{request.headers.get('host', '').lower()}",
            f"{self._public.scheme}://{self._public.netloc}",
        )
        return request.headers.get("origin", "").lower() in ours

    def is_encrypted(self, request: HTTPConnection) -> bool:
        """As the browser sees it. A caller who lies about this only gets a stricter cookie."""
        is_public = (
            request.headers.get("host", "").lower() == self._public.netloc or "x-forwarded-for" in request.headers
        )
        return (
            request.scope["scheme"] in ("https", "wss")
            or request.headers.get("x-forwarded-proto") in ("https", "wss")
            or (is_public and self._public.scheme == "https")
        )
