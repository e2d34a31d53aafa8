"""Lets a confined build use a package index whose password it must not learn.

A package can run any code while it is installed, so whatever pip is told, the job's author knows. pip is given a
listener on loopback instead, with a password of its own that dies with the server. The listener adds the real one, and
fetches only the index's pages and what they link to: the rest of that host may well show the password.
"""

import base64
import contextlib
import html
import netrc
import re
import secrets
import ssl
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import SplitResult, unquote, urljoin, urlsplit

import httpx

_PACKAGE_SUFFIXES = (".whl", ".zip", ".tar.gz", ".tgz", ".tar.bz2")
_LINK = re.compile(r"""href=(["'])(.*?)\1""", re.IGNORECASE)
_TIMEOUT_SECONDS = 120


class IndexRelays:
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._relays: dict[tuple[str, tuple[str, str], str | None], _Relay] = {}

    def conceal(self, address: str, certificate: str | None = None) -> str:
        """The address itself if it needs no password, and else that of its relay."""
        if not address.startswith(("http://", "https://")) or (credentials := _credentials(address)) is None:
            return address
        with self._lock:
            key = address, credentials, certificate
            if key not in self._relays:
                self._relays[key] = _Relay(*key)
                threading.Thread(target=self._relays[key].serve_forever, name="index-relay", daemon=True).start()
            return self._relays[key].address

    def close(self) -> None:
        for relay in self._relays.values():
            relay.shutdown()
            relay.server_close()
            relay.client.close()


def _credentials(address: str) -> tuple[str, str] | None:
    parts = urlsplit(address)
    if parts.username:
        return unquote(parts.username), unquote(parts.password or "")
    with contextlib.suppress(OSError, netrc.NetrcParseError):
        if found := netrc.netrc().authenticators(parts.hostname or ""):
            return found[0], found[2]
    return None


class _Relay(ThreadingHTTPServer):
    def __init__(self, address: str, credentials: tuple[str, str], certificate: str | None) -> None:
        verify = ssl.create_default_context(cafile=certificate)
        super().__init__(("127.0.0.1", 0), _Handler)
        parts, password = urlsplit(address), secrets.token_hex()
        self.origin = _origin(parts)
        self.root = parts.path.rstrip("/")
        self.address = f"http://build:{password}@127.0.0.1:{self.server_port}{parts.path}"
        self.authorization = b"Basic " + base64.b64encode(f"build:{password}".encode())
        # httpx keeps the password from another host that it is redirected to.
        self.client = httpx.Client(auth=credentials, verify=verify, follow_redirects=True, timeout=_TIMEOUT_SECONDS)
        self._linked: set[str] = set()

    def is_page(self, target: str) -> bool:
        return re.fullmatch(rf"{re.escape(self.root)}(/\w[\w.-]*)?/?", target) is not None

    def is_package(self, target: str) -> bool:
        return unquote(target).removesuffix(".metadata") in self._linked

    def with_own_links(self, page: str, address: str) -> str:
        """Packages on other hosts need no password, and are left to pip."""

        def relink(match: re.Match[str]) -> str:
            link = urlsplit(urljoin(address, html.unescape(match[2])))
            if _origin(link) == self.origin:
                link = link._replace(scheme="", netloc="")
                if link.path.endswith(_PACKAGE_SUFFIXES):
                    self._linked.add(unquote(link._replace(fragment="").geturl()))
            return f'href="{html.escape(link.geturl())}"'

        return _LINK.sub(relink, page)


def _origin(address: SplitResult) -> str:
    return f"{address.scheme}://{address.netloc.rpartition('@')[2]}"


class _Handler(BaseHTTPRequestHandler):
    server: _Relay
    timeout = _TIMEOUT_SECONDS

    def do_GET(self) -> None:
        relay = self.server
        if not secrets.compare_digest(self.headers.get("Authorization", "").encode(), relay.authorization):
            return self.send_error(401)
        if not relay.is_page(self.path) and not relay.is_package(self.path):
            return self.send_error(403)
        headers = {"Accept": "text/html, */*;q=0.1", "Accept-Encoding": "identity"}
        try:
            reply = relay.client.send(
                relay.client.build_request("GET", relay.origin + self.path, headers=headers), stream=True
            )
        except (httpx.HTTPError, httpx.InvalidURL):
            return self.send_error(502)
        with contextlib.closing(reply), contextlib.suppress(httpx.HTTPError, OSError):
            self._pass_on(reply)
        return None

    def _pass_on(self, reply: httpx.Response) -> None:
        if not reply.is_success:
            self.send_error(reply.status_code if reply.is_client_error else 502)
            return
        headers = {
            name: reply.headers[name] for name in ("content-length", "content-encoding") if name in reply.headers
        }
        if self.server.is_package(self.path):
            body = reply.iter_raw()
        else:
            page = self.server.with_own_links(reply.read().decode(errors="replace"), str(reply.url)).encode()
            body, headers = iter([page]), {"content-length": str(len(page)), "content-type": "text/html; charset=utf-8"}
        self.send_response(200)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in body:
            self.wfile.write(chunk)

    def log_message(self, format: str, *args: object) -> None:
        pass
