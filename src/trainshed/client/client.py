"""The SDK's front door."""

import os
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Self
from urllib.parse import urlencode

from trainshed.client.connection import Connection
from trainshed.client.target import Target, choose_target, server_url
from trainshed.spec.console import ENTRANCE, SignInLink
from trainshed.spec.replies import Whoami

if TYPE_CHECKING:
    from trainshed.client.algorithms import Algorithms
    from trainshed.client.audit import Audit
    from trainshed.client.checkpoints import JobCheckpoints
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
    from trainshed.client.tenants import Tenants
    from trainshed.client.tokens import Tokens
    from trainshed.client.topics import Topics
    from trainshed.client.users import Users
    from trainshed.spec.catalog import Environment, Flavor, Notifier, Pool, Queue, Registry, Storage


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

    # Each part is imported when it is first used, since a command waits for every type that is loaded.

    @cached_property
    def jobs(self) -> "Jobs":
        from trainshed.client.jobs import Jobs

        return Jobs(self._connection)

    @cached_property
    def logs(self) -> "Logs":
        from trainshed.client.logs import Logs

        return Logs(self._connection)

    @cached_property
    def outputs(self) -> "Outputs":
        from trainshed.client.outputs import Outputs

        return Outputs(self._connection)

    @cached_property
    def checkpoints(self) -> "JobCheckpoints":
        from trainshed.client.checkpoints import JobCheckpoints

        return JobCheckpoints(self._connection)

    @cached_property
    def inference(self) -> "Inference":
        from trainshed.client.inference import Inference

        return Inference(self._connection)

    @cached_property
    def reports(self) -> "Reports":
        from trainshed.client.reports import Reports

        return Reports(self._connection)

    @cached_property
    def shells(self) -> "Shells":
        from trainshed.client.shells import Shells

        return Shells(self._connection)

    @cached_property
    def algorithms(self) -> "Algorithms":
        from trainshed.client.algorithms import Algorithms

        return Algorithms(self._connection)

    @cached_property
    def datasets(self) -> "Datasets":
        from trainshed.client.datasets import Datasets

        return Datasets(self._connection)

    @cached_property
    def models(self) -> "Models":
        from trainshed.client.models import Models

        return Models(self._connection)

    @cached_property
    def queues(self) -> "Catalog[Queue]":
        from trainshed.client.resources import Catalog
        from trainshed.spec.catalog import Queue

        return Catalog(self._connection, "/queues", Queue)

    @cached_property
    def pools(self) -> "Catalog[Pool]":
        from trainshed.client.resources import Catalog
        from trainshed.spec.catalog import Pool

        return Catalog(self._connection, "/pools", Pool)

    @cached_property
    def flavors(self) -> "Catalog[Flavor]":
        from trainshed.client.resources import Catalog
        from trainshed.spec.catalog import Flavor

        return Catalog(self._connection, "/flavors", Flavor)

    @cached_property
    def environments(self) -> "Catalog[Environment]":
        from trainshed.client.resources import Catalog
        from trainshed.spec.catalog import Environment

        return Catalog(self._connection, "/environments", Environment)

    @cached_property
    def storages(self) -> "Catalog[Storage]":
        from trainshed.client.resources import Catalog
        from trainshed.spec.catalog import Storage

        return Catalog(self._connection, "/storages", Storage)

    @cached_property
    def registries(self) -> "Catalog[Registry]":
        from trainshed.client.resources import Catalog
        from trainshed.spec.catalog import Registry

        return Catalog(self._connection, "/registries", Registry)

    @cached_property
    def judges(self) -> "Judges":
        from trainshed.client.judges import Judges

        return Judges(self._connection)

    @cached_property
    def images(self) -> "Images":
        from trainshed.client.images import Images

        return Images(self._connection)

    @cached_property
    def nodes(self) -> "Nodes":
        from trainshed.client.resources import Nodes

        return Nodes(self._connection)

    @cached_property
    def policies(self) -> "Policies":
        from trainshed.client.resources import Policies

        return Policies(self._connection)

    @cached_property
    def tenants(self) -> "Tenants":
        from trainshed.client.tenants import Tenants

        return Tenants(self._connection)

    @cached_property
    def projects(self) -> "Projects":
        from trainshed.client.projects import Projects

        return Projects(self._connection)

    @cached_property
    def users(self) -> "Users":
        from trainshed.client.users import Users

        return Users(self._connection)

    @cached_property
    def tokens(self) -> "Tokens":
        from trainshed.client.tokens import Tokens

        return Tokens(self._connection)

    @cached_property
    def secrets(self) -> "Secrets":
        from trainshed.client.secrets import Secrets

        return Secrets(self._connection)

    @cached_property
    def notifiers(self) -> "Catalog[Notifier]":
        from trainshed.client.resources import Catalog
        from trainshed.spec.catalog import Notifier

        return Catalog(self._connection, "/notifiers", Notifier)

    @cached_property
    def topics(self) -> "Topics":
        from trainshed.client.topics import Topics

        return Topics(self._connection)

    @cached_property
    def server(self) -> "Server":
        from trainshed.client.server import Server

        return Server(self._connection)

    @cached_property
    def audit(self) -> "Audit":
        from trainshed.client.audit import Audit

        return Audit(self._connection)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
