"""The SDK's front door."""

import os
from pathlib import Path
from typing import Self
from urllib.parse import urlencode

from trainshed.client.algorithms import Algorithms
from trainshed.client.audit import Audit
from trainshed.client.checkpoints import JobCheckpoints
from trainshed.client.connection import Connection
from trainshed.client.datasets import Datasets
from trainshed.client.images import Images
from trainshed.client.inference import Inference
from trainshed.client.jobs import Jobs
from trainshed.client.judges import Judges
from trainshed.client.logs import Logs
from trainshed.client.models import Models
from trainshed.client.outputs import Outputs
from trainshed.client.projects import Projects
from trainshed.client.reports import Reports
from trainshed.client.resources import Catalog, Nodes, Policies
from trainshed.client.secrets import Secrets
from trainshed.client.server import Server
from trainshed.client.shells import Shells
from trainshed.client.target import Target, choose_target, server_url
from trainshed.client.tenants import Tenants
from trainshed.client.tokens import Tokens
from trainshed.client.topics import Topics
from trainshed.client.users import Users
from trainshed.spec.catalog import Environment, Flavor, Notifier, Pool, Queue, Registry, Storage
from trainshed.spec.console import ENTRANCE, SignInLink
from trainshed.spec.replies import Whoami


class Client:
    """A Trainshed server. Every failure is a `TrainshedError`. One client may be shared among threads.

    Without arguments it uses TRAINSHED_URL and TRAINSHED_TOKEN. With no URL it uses the server of `home` or
    TRAINSHED_HOME, and starts that in the background if it is not running.
    The server of `trainshed login` comes before the default home. With `tenant` or TRAINSHED_TENANT, an
    administrator acts in that tenant.
    """

    def __init__(
        self,
        url: str | Target | None = None,
        token: str | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        tenant: str | None = None,
    ) -> None:
        folder = None if home is None else Path(home)
        self._connection = Connection(url if isinstance(url, Target) else choose_target(url, token, folder, tenant))
        self.jobs = Jobs(self._connection)
        self.logs = Logs(self._connection)
        self.outputs = Outputs(self._connection)
        self.checkpoints = JobCheckpoints(self._connection)
        self.inference = Inference(self._connection)
        self.reports = Reports(self._connection)
        self.shells = Shells(self._connection)
        self.algorithms = Algorithms(self._connection)
        self.datasets = Datasets(self._connection)
        self.models = Models(self._connection)
        self.queues = Catalog(self._connection, "/queues", Queue)
        self.pools = Catalog(self._connection, "/pools", Pool)
        self.flavors = Catalog(self._connection, "/flavors", Flavor)
        self.environments = Catalog(self._connection, "/environments", Environment)
        self.storages = Catalog(self._connection, "/storages", Storage)
        self.registries = Catalog(self._connection, "/registries", Registry)
        self.judges = Judges(self._connection)
        self.images = Images(self._connection)
        self.nodes = Nodes(self._connection)
        self.policies = Policies(self._connection)
        self.tenants = Tenants(self._connection)
        self.projects = Projects(self._connection)
        self.users = Users(self._connection)
        self.tokens = Tokens(self._connection)
        self.secrets = Secrets(self._connection)
        self.notifiers = Catalog(self._connection, "/notifiers", Notifier)
        self.topics = Topics(self._connection)
        self.server = Server(self._connection)
        self.audit = Audit(self._connection)

    @property
    def url(self) -> str | None:
        """The server's address, or None for the server of a home on this machine."""
        return self._connection.target.url

    def whoami(self) -> Whoami:
        return self._connection.call(Whoami, "GET", "/whoami")

    def sign_in_link(self, page: str = "/") -> SignInLink:
        """A link that opens a page of the console, signed in as this client's user. It works once."""
        link, target = self._connection.call(SignInLink, "POST", "/login/link"), self._connection.target
        if target.url:  # behind a proxy or a tunnel, the server may not know its own address
            link.url = server_url(target.url) + link.url[link.url.rindex(f"{ENTRANCE}?") :]
        if target.tenant:
            page += f"{'&' if '?' in page else '?'}{urlencode({'tenant': target.tenant})}"
        if page != "/":
            link.url += f"&{urlencode({'next': page}, safe='/')}"
        return link

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
