"""Who a browser is. Its cookie holds a login token under seal, so the console stores nothing and may be restarted."""

import base64
import hashlib
import secrets
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from cryptography.fernet import Fernet, InvalidToken
from starlette.requests import HTTPConnection

from trainshed.client.target import Target
from trainshed.spec.console import VISITOR_HEADER, ConsoleSetup
from trainshed.spec.token import NewToken

_CHOICE_SECONDS = 365 * 86400


@dataclass(frozen=True)
class Login:
    token_id: str
    token: str = field(repr=False)


class Sessions:
    def __init__(self, setup: ConsoleSetup) -> None:
        self.setup = setup
        self.seal = Fernet(base64.urlsafe_b64encode(bytes.fromhex(setup.key)))
        # Cookies do not tell ports apart, so each server on a host needs names of its own.
        self.cookie_prefix = f"trainshed_{hashlib.sha256(setup.key.encode()).hexdigest()[:8]}_"


class Browser:
    """The sender of one request."""

    def __init__(self, sessions: Sessions, request: HTTPConnection) -> None:
        self._sessions, self._request, self.setup = sessions, request, sessions.setup
        self.nonce = secrets.token_urlsafe(16)
        self.new_cookies: list[str] = []
        self.login: Login | None = None
        try:
            token_id, _, token = sessions.seal.decrypt(self.recall("session")).decode().partition(" ")
        except (InvalidToken, ValueError):
            return
        self.login = Login(token_id, token)

    def target(self, tenant: str | None = None) -> Target:
        """The API, as this browser's user."""
        headers = self._request.headers
        visitor = {VISITOR_HEADER: headers[VISITOR_HEADER], "Host": headers["x-forwarded-host"]}
        return Target(
            self.setup.api_url, token=self.login.token if self.login else None, tenant=tenant, visitor=visitor
        )

    def sign_in(self, issued: NewToken) -> None:
        seconds = (issued.expires_at - datetime.now(UTC)).total_seconds() if issued.expires_at else _CHOICE_SECONDS
        self.sign_out()
        self.remember("session", self._sessions.seal.encrypt(f"{issued.id} {issued.token}".encode()).decode(), seconds)

    def sign_out(self) -> None:
        for name in ("session", "tenant", "project"):
            self.remember(name, "")

    def recall(self, name: str) -> str:
        return unquote(self._request.cookies.get(self._sessions.cookie_prefix + name, ""))

    def earlier_choice(self, name: str) -> str:
        """That of the console's page which led here. Only without one is it the cookie's, which all tabs share."""
        headers = self._request.headers
        with suppress(ValueError):
            if (came_from := urlsplit(headers.get("referer", ""))).netloc == headers["x-forwarded-host"]:
                return dict(parse_qsl(came_from.query)).get(name, "")
        return self.recall(name)

    def remember(self, name: str, value: str, seconds: float = _CHOICE_SECONDS) -> None:
        """An empty value is forgotten."""
        if value == self.recall(name):
            return
        # Lax and not Strict, so that the link in a notification finds its reader signed in.
        rules = f"Path={self.setup.prefix or '/'}; Max-Age={int(seconds) if value else 0}; HttpOnly; SameSite=Lax"
        secure = "; Secure" if self._request.headers["x-forwarded-proto"] == "https" else ""
        self.new_cookies.append(f"{self._sessions.cookie_prefix}{name}={quote(value, safe='')}; {rules}{secure}")


def browser_of(request: HTTPConnection) -> Browser:
    browser: Browser = request.state.browser
    return browser
