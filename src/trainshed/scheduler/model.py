"""What the scheduler reasons about. CPUs are counted in thousandths, so that sums are exact."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from trainshed.spec.units import describe_resources

TRAINING = "training"
WHOLE_CARD_PERCENT = 100


def replica_name(role: str, index: int) -> str:
    return f"{role}-{index}"


class Taint(NamedTuple):
    key: str
    value: str
    effect: str
    spares_gpu_jobs: bool = False


class Toleration(NamedTuple):
    key: str
    #: None takes any, and likewise below.
    value: str | None = None
    effect: str | None = None


@dataclass(frozen=True)
class Node:
    name: str
    millicpus: int
    memory_bytes: int
    #: Device indices of all its cards, reserved and busy ones included.
    gpus: tuple[int, ...]
    #: The size of the disk that holds jobs' scratch space. It is compared with a demand, not handed out.
    scratch_bytes: int | None = None
    architecture: str = "x86_64"
    #: Such as "nvidia" and "NVIDIA H100 80GB HBM3". Empty without cards.
    vendor: str = ""
    accelerator: str = ""
    #: Of its smallest card, if that is known.
    gpu_memory_bytes: int | None = None
    #: Cards that a process outside the platform is using just now.
    busy_gpus: frozenset[int] = frozenset()
    #: What a cluster's other workloads hold just now.
    busy_millicpus: int = 0
    busy_memory_bytes: int = 0
    #: Why its cluster gives it no new pod, as in "it is not ready". It is then `cordoned` too.
    trouble: str | None = None
    #: A node of a cluster always has labels, and this machine has none.
    labels: tuple[tuple[str, str], ...] = ()
    taints: tuple[Taint, ...] = ()
    #: Whether a replica can be given a part of a card.
    shares_cards: bool = True

    # The rest is an administrator's choice.
    pool: str = "default"
    #: Only nodes marked for training take jobs.
    scenario: str = TRAINING
    #: Takes no new job for the time being.
    cordoned: bool = False
    reserved_gpus: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Demand:
    """What each replica of one role needs."""

    role: str
    replicas: int
    millicpus: int
    memory_bytes: int | None
    gpus: int
    #: Of each card. Shares of several replicas and jobs are packed onto one card.
    gpu_compute_percent: int = WHOLE_CARD_PERCENT
    gpu_memory_percent: int = WHOLE_CARD_PERCENT
    scratch_bytes: int | None = None
    #: None takes any. Case does not matter, and `accelerator` may be a part of the node's, such as "H100".
    architecture: str | None = None
    vendor: str | None = None
    accelerator: str | None = None
    node_selector: tuple[tuple[str, str], ...] = ()
    tolerations: tuple[Toleration, ...] = ()


@dataclass(frozen=True)
class Slot:
    """What one replica is given."""

    role: str
    index: int
    node: str
    millicpus: int
    memory_bytes: int | None
    gpus: tuple[int, ...]
    gpu_compute_percent: int = WHOLE_CARD_PERCENT
    gpu_memory_percent: int = WHOLE_CARD_PERCENT
    #: Given beyond its queue's share while another queue waited, because it was this job's turn. That is no loan of
    #: idle capacity, so it is not taken back. It must be stored with the placement.
    by_turn: bool = False

    @property
    def replica(self) -> str:
        return replica_name(self.role, self.index)

    def describe(self) -> str:
        share = self.gpu_compute_percent, self.gpu_memory_percent
        return describe_resources(self.millicpus / 1000, self.memory_bytes, self.gpus, share)


#: A whole job's needs, and what it is given, both in the order of the ranks.
Gang = tuple[Demand, ...]
Placement = tuple[Slot, ...]


@dataclass(frozen=True)
class Pool:
    name: str
    #: Those it is dedicated to. Empty for a public pool.
    tenants: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Queue:
    name: str
    weight: int = 1
    #: The quota: the most that its jobs may hold together.
    max_millicpus: int | None = None
    max_memory_bytes: int | None = None
    max_gpus: int | None = None
    #: Whether what it holds beyond its share may be taken back for another queue.
    reclaimable: bool = True
    #: Its jobs run only there. With None they run in any one pool that their tenant may use.
    pool: str | None = None
    #: Those that may use it. Empty for all.
    tenants: frozenset[str] = frozenset()
    #: Those whose waiting jobs still run here, but who may submit no more.
    closed_to: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Request:
    """A job, as the scheduler sees it."""

    job_id: str
    tenant: str
    user: str
    queue: str
    #: 1 to 3, where 3 is high.
    priority: int
    #: The order of submission.
    serial: int
    gang: Gang
    #: The fewest replicas that it can start with. Replicas are left out from the last rank down. None means all.
    min_available: int | None = None
    pool: str | None = None
    #: Prefer the emptiest nodes over the fullest.
    spread: bool = False
    #: The lowest `min_available` that its spec would accept, and so that may be advised.
    lowest_min_available: int = 1


@dataclass(frozen=True)
class Holder:
    """A job that holds resources."""

    request: Request
    placement: Placement
    #: The work that evicting it would lose: how long its attempt has run.
    run_seconds: float = 0.0
    #: It is on its way out, for whatever reason, so its resources are free soon.
    stopping: bool = False
    #: The waiting job that it is being evicted for, if any.
    evicted_for: str | None = None


@dataclass(frozen=True)
class Cluster:
    nodes: tuple[Node, ...]
    pools: Mapping[str, Pool]
    queues: Mapping[str, Queue]
    holders: tuple[Holder, ...] = ()
    #: Each queue's recent use, as `fairness.accrue` keeps it. It settles what whole replicas leave uneven.
    served: Mapping[str, float] = field(default_factory=dict)
    #: The waiting jobs that earlier passes evicted for. Once a job's last victim has gone, no holder names it any
    #: more, and only this says whose the freed resources are.
    claimants: frozenset[str] = frozenset()
    #: How many smaller, later jobs of its own queue and priority have started before a waiting job.
    overtaken: Mapping[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class NodeVerdict:
    """A node's score for a job, from 0 to 100, or why it cannot take it."""

    node: str
    score: float | None
    reason: str | None


@dataclass(frozen=True)
class Start:
    job_id: str
    placement: Placement


@dataclass(frozen=True)
class Eviction:
    job_id: str
    #: The waiting job that gets the resources.
    claimant: str
    #: True if another queue takes back what it lent; False if a higher priority in the same queue takes over.
    reclaimed: bool


@dataclass(frozen=True)
class Decisions:
    starts: tuple[Start, ...] = ()
    evictions: tuple[Eviction, ...] = ()


@dataclass(frozen=True)
class Refusal:
    """Why a job could never run, however long it waited."""

    cause: str
    #: The key of the spec to change.
    field: str
    message: str


def describe_placement(placement: Placement) -> str:
    given = {slot.describe() for slot in placement}
    if len(given) > 1:
        return "; ".join(f"{slot.replica}: {slot.describe()}" for slot in placement)
    return given.pop() if len(placement) == 1 else f"{len(placement)} replicas, each {given.pop()}"
