"""What every service works with."""

import secrets
import socket
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from trainshed.backends.protocol import AttemptKey, ClusterBackend
from trainshed.boards.passes import Tickets
from trainshed.boards.pool import Boards
from trainshed.db.database import Database
from trainshed.home import Home
from trainshed.jobfolder.layout import JobFolder
from trainshed.launch.model import Host
from trainshed.scheduler.model import Node
from trainshed.services.changes import Changes
from trainshed.services.index_relay import IndexRelays
from trainshed.services.job_search import SearchText
from trainshed.services.log_watch import LogWatch
from trainshed.services.throttle import LoginThrottle
from trainshed.services.vitals import Vitals
from trainshed.settings import Settings
from trainshed.spec.roles import Role
from trainshed.storage.blobs import BlobStore
from trainshed.storage.cache import InputCache


@dataclass
class SchedulerMemory:
    """What the scheduler carries from pass to pass. The controller replaces the values; a new server starts afresh."""

    served: Mapping[str, float] = field(default_factory=dict)
    claimants: frozenset[str] = frozenset()
    overtaken: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Context:
    home: Home
    settings: Settings
    db: Database
    nodes: Callable[[], Sequence[Node]]
    confinement_problem: Callable[[], str | None]
    #: Takes the job's `user`.
    container_problem: Callable[[str | None], str | None]
    open_terminal: Callable[[AttemptKey, str], socket.socket | None]
    #: Asks the controller for a pass.
    wake: Callable[[], None]
    input_cache: InputCache
    host: Host
    #: None where jobs run on this machine.
    cluster: ClusterBackend | None = None
    changes: Changes = field(default_factory=Changes)
    log_watch: LogWatch = field(default_factory=LogWatch)
    #: Wakes the courier.
    outbox_changed: threading.Event = field(default_factory=threading.Event)
    vitals: Vitals = field(default_factory=Vitals)
    memory: SchedulerMemory = field(default_factory=SchedulerMemory)
    search_text: SearchText = field(default_factory=SearchText)
    clock: Callable[[], float] = time.time
    login_throttle: LoginThrottle = field(default_factory=LoginThrottle)
    sign_in_tickets: Tickets = field(default_factory=Tickets)
    #: Proves that this server itself saw the address which the console passes on.
    visitor_key: bytes = field(default_factory=secrets.token_bytes, repr=False)
    index_relays: IndexRelays = field(default_factory=IndexRelays)
    boards: Boards = field(default_factory=Boards)

    def folder(self, job_id: str) -> JobFolder:
        return JobFolder(self.home.jobs, job_id)

    def blobs(self, tenant_id: int) -> BlobStore:
        return BlobStore(self.home.blobs, tenant_id)


@dataclass(frozen=True)
class Caller:
    user_id: int
    user: str
    tenant_id: int
    tenant: str
    role: Role
    #: An administrator on the server's own machine: the only one who may name its paths, or be shown them.
    local: bool
    #: The token that the request came with.
    token_id: str | None = None
