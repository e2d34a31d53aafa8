"""What the controller asks of a back end. Order, retries and time limits are the controller's, not the back end's."""

import socket
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any, Protocol

from trainshed.launch.model import Addresses, Launch
from trainshed.scheduler.model import Node, Queue
from trainshed.spec.errors import Unavailable


class Unreachable(Unavailable):
    """The cluster cannot be asked just now. That says nothing about any job."""

    default_code = "cluster_unreachable"


class NodeGone(Unavailable):
    """A node left the cluster between the plan and the start."""


class NotTaken(Unavailable):
    """The cluster has put off an attempt's pods for too long, as for a quota. That is no fault of the job's."""


@dataclass(frozen=True)
class AttemptKey:
    job_id: str
    number: int
    #: In the order of their ranks.
    replicas: tuple[str, ...]


class Phase(Enum):
    #: Never started. `start` may be called again.
    ABSENT = auto()
    #: Being set up, running, or being cleaned up after.
    ALIVE = auto()
    #: Every process is gone.
    GONE = auto()


class Ending(Enum):
    #: The command ended by itself, with `exit_code`.
    EXITED = auto()
    #: It was told to stop first.
    INTERRUPTED = auto()
    #: It could not be started; `detail` says why.
    START_FAILED = auto()
    #: What watched over it was killed; `detail` says so.
    ABANDONED = auto()
    #: It was killed for using more memory than its limit.
    OUT_OF_MEMORY = auto()
    #: On a cluster, `detail` says how, and likewise for the next two.
    NODE_LOST = auto()
    #: The cluster took its pod away.
    EVICTED = auto()
    #: The cluster found no node for it in time.
    UNPLACED = auto()


@dataclass(frozen=True)
class LastWord:
    """A traceback that nothing caught, as its process recorded it; or, with a `cause`, the engine's refusal."""

    time: float
    rank: int | None
    text: str
    cause: str | None = None


@dataclass(frozen=True)
class Observation:
    replica: str
    phase: Phase
    #: All progress lines of its set-up so far.
    progress: tuple[str, ...] = ()
    started_at: float | None = None
    #: Where a cluster has put it, which need not be where it was planned.
    node: str | None = field(default=None, kw_only=True)
    #: These are set together, at the latest when the phase is GONE.
    ending: Ending | None = None
    ended_at: float | None = None
    exit_code: int | None = None
    detail: str = ""
    #: How many programs the command left running, which were then ended.
    leftovers: int = 0
    #: Set with OUT_OF_MEMORY.
    memory_used_bytes: int | None = None
    memory_limit_bytes: int | None = None
    last_words: tuple[LastWord, ...] = ()
    #: When the kernel last killed some process of the replica's machine for want of memory.
    kernel_kill_at: float | None = None


class Backend(Protocol):
    """`start`, `stop` and `remove` are idempotent, and replicas outlive the server that started them."""

    def nodes(self) -> Sequence[Node]: ...

    def confinement_problem(self) -> str | None:
        """Why jobs cannot be confined or given mounts here, with the fix. None if they can."""

    def container_problem(self, user: str | None = None) -> str | None:
        """Why jobs cannot run in an image here, or not as `user`, with the fix. None if they can."""

    def addresses(self, taken: Collection[Addresses], ports: int = 0) -> Addresses:
        """A meeting point for a new attempt, with that many further ports, other than those of the active ones."""

    def start(self, key: AttemptKey, launch: Launch) -> None:
        """Starts those replicas that have never been started."""

    def observe(self, keys: Sequence[AttemptKey]) -> Mapping[AttemptKey, Sequence[Observation]]:
        """Raises if the facts cannot be had; it never guesses."""

    def stop(self, key: AttemptKey, *, force: bool = False) -> None:
        """Begins to stop the replicas that were started, and returns at once. `force` cuts the grace period short."""

    def open_terminal(self, key: AttemptKey, replica: str) -> socket.socket | None:
        """A connection for `backends.terminal.Terminal`. None unless the replica's command is running."""

    def remove(self, key: AttemptKey) -> None:
        """Frees what an ended attempt no longer needs. Logs and outputs stay."""


class ClusterBackend(Backend, Protocol):
    """None of these further methods waits for the cluster, nor does `nodes`."""

    def reconcile(self, active: Collection[AttemptKey], queues: Collection[Queue]) -> None:
        """Begins to remove this installation's objects of all other attempts, and to mirror the queues."""

    def problem(self) -> str | None:
        """Why the cluster cannot be used just now."""

    def caveats(self) -> list[str]:
        """What is not guaranteed on this cluster."""

    def reasons(self, key: AttemptKey) -> list[str]:
        """The cluster's own words for why the attempt's pods have not started."""

    def manifests(self, key: AttemptKey, launch: Launch) -> list[dict[str, Any]]:
        """What `start` would make, with secrets hidden."""

    def address_of(self, key: AttemptKey, replica: str) -> str | None:
        """Where the server reaches a running replica."""
