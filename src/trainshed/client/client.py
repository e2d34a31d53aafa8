"""The SDK's front door."""

import os
from pathlib import Path
from typing import Self

from trainshed.client.connection import Connection
from trainshed.client.datasets import Datasets
from trainshed.client.jobs import Jobs
from trainshed.client.logs import Logs
from trainshed.spec.replies import Whoami


class Client:
    """A Trainshed server. Every failure is a `TrainshedError`. One client may be shared among threads.

    Without arguments it uses TRAINSHED_URL and TRAINSHED_TOKEN. With no URL it uses the server of `home` or
    TRAINSHED_HOME, and starts that in the background if it is not running.
    """

    def __init__(
        self, url: str | None = None, token: str | None = None, *, home: str | os.PathLike[str] | None = None
    ) -> None:
        self._connection = Connection(url, token, None if home is None else Path(home))
        self.jobs = Jobs(self._connection)
        self.logs = Logs(self._connection)
        self.datasets = Datasets(self._connection)

    def whoami(self) -> Whoami:
        return self._connection.call(Whoami, "GET", "/whoami")

    def close(self) -> None:
        self._connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
