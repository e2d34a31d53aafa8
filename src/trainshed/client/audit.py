"""`client.audit`."""

from trainshed.client.connection import Connection
from trainshed.spec.audit import AuditEntry
from trainshed.spec.replies import Page


class Audit:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(
        self, *, user: str | None = None, action: str | None = None, limit: int = 50, cursor: str | None = None
    ) -> Page[AuditEntry]:
        """Newest first. `action` is such as `user.create`, or `user` for all of its kind."""
        query = {"user": user, "action": action, "limit": limit, "cursor": cursor}
        return self._connection.call(Page[AuditEntry], "GET", "/audit", query=query)
