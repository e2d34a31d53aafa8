"""Who may open one TensorBoard. A ticket in a link works once, and buys a pass that the browser keeps as a cookie."""

import secrets
import threading
import time

TICKET_SECONDS = 300
_MAX_KEPT = 1000


class Tickets:
    """Each stands for the API token that asked for the link, and is worth no more than that still is."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._tickets: dict[str, tuple[str, float]] = {}

    def issue_ticket(self, token_id: str) -> str:
        with self._lock:
            if len(self._tickets) >= _MAX_KEPT:
                del self._tickets[next(iter(self._tickets))]
            self._tickets[ticket := secrets.token_urlsafe(32)] = token_id, time.monotonic() + TICKET_SECONDS
        return ticket

    def use_up(self, ticket: str) -> str | None:
        """Returns the token's id."""
        with self._lock:
            token_id, expires_at = self._tickets.pop(ticket, ("", 0.0))
        return token_id if time.monotonic() < expires_at else None


class Passes(Tickets):
    def __init__(self) -> None:
        super().__init__()
        self._passes: dict[str, str] = {}

    def redeem(self, ticket: str) -> str | None:
        if (token_id := self.use_up(ticket)) is None:
            return None
        with self._lock:
            if len(self._passes) >= _MAX_KEPT:
                del self._passes[next(iter(self._passes))]
            self._passes[drawn := secrets.token_urlsafe(32)] = token_id
        return drawn

    def token_id(self, given: str) -> str | None:
        return self._passes.get(given)
