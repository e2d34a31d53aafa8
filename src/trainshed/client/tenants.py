"""`client.tenants`."""

from trainshed.client.connection import Connection
from trainshed.spec.replies import Page
from trainshed.spec.tenant import Tenant


class Tenants:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def create(self, name: str) -> Tenant:
        """It starts with a project called `default`."""
        return self._connection.call_once(Tenant, "POST", "/tenants", body={"name": name})

    def list(self) -> Page[Tenant]:
        """All of them for an administrator; for anyone else, their own."""
        return self._connection.call(Page[Tenant], "GET", "/tenants")
