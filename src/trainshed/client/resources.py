"""`client.queues`, `client.nodes` and the rest of what administrators set up."""

from typing import Any, Generic, TypeVar
from urllib.parse import quote

from trainshed.client.connection import Connection
from trainshed.spec.node import NodeStatus
from trainshed.spec.policy import Policy
from trainshed.spec.replies import Page, Reply

ReplyT = TypeVar("ReplyT", bound=Reply)


class _Named(Generic[ReplyT]):
    def __init__(self, connection: Connection, path: str, reply: type[ReplyT]) -> None:
        self._connection, self._path, self._reply = connection, path, reply

    def list(self) -> Page[ReplyT]:
        page: Any = Page.__class_getitem__(self._reply)
        found: Page[ReplyT] = self._connection.call(page, "GET", self._path)
        return found

    def get(self, name: str) -> ReplyT:
        return self._connection.call(self._reply, "GET", self._path_of(name))

    def update(self, name: str, **changes: Any) -> ReplyT:
        """Settings that are left out stay, and None restores a default."""
        return self._connection.call(self._reply, "PATCH", self._path_of(name), body=changes)

    def _path_of(self, name: str) -> str:
        return f"{self._path}/{quote(name, safe='', errors='replace')}"


class Catalog(_Named[ReplyT]):
    """Pools, queues, flavors, environments or storages. Their settings are in `trainshed.spec.catalog`."""

    def create(self, name: str, **settings: Any) -> ReplyT:
        return self._connection.call_once(self._reply, "POST", self._path, body={"name": name, **settings})

    def delete(self, name: str) -> ReplyT:
        return self._connection.call_once(self._reply, "DELETE", self._path_of(name))


class Nodes(_Named[NodeStatus]):
    """`update` takes the keys of `trainshed.spec.node.NodeChange`."""

    def __init__(self, connection: Connection) -> None:
        super().__init__(connection, "/nodes", NodeStatus)


class Policies:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection

    def list(self) -> Page[Policy]:
        return self._connection.call(Page[Policy], "GET", "/policies")

    def update(self, tenant: str, project: str | None = None, **changes: Any) -> Policy:
        """Takes the keys of `trainshed.spec.policy.PolicySpec`. Those left out stay, and None removes one."""
        path = f"/policies/{quote(tenant, safe='', errors='replace')}"
        return self._connection.call(Policy, "PATCH", path, query={"project": project}, body=changes)
