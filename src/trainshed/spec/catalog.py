"""What administrators set up by name, as it is sent and as it is shown: pools, queues, flavors and the like."""

from typing import Annotated, Self

from pydantic import AfterValidator, Field, model_validator

from trainshed.spec.fields import EntryName, Input, Whole, key_error
from trainshed.spec.image_address import check_registry_address
from trainshed.spec.job import AbsolutePath, Cpus, Gpus
from trainshed.spec.replies import Reply
from trainshed.spec.units import Size

Label = Annotated[str, Field(min_length=1, max_length=100)]
Percent = Annotated[Whole, Field(ge=1, le=100)]


class EntrySpec(Input):
    name: EntryName
    tenants: list[str] = Field(default_factory=list)
    """The tenants that may see and use it. Empty for all."""


class PoolSpec(EntrySpec):
    """A group of nodes. It is public, or dedicated to its `tenants`."""

    region: Label | None = None


class QueueSpec(EntrySpec):
    weight: Annotated[Whole, Field(ge=1, le=65535)] = 1
    """Its share of a busy pool, against the weights of the other queues."""
    max_cpu: Cpus | None = None
    """With `max_memory` and `max_gpu`, the quota: the most that its jobs may hold together."""
    max_memory: Size | None = None
    max_gpu: Gpus | None = None
    reclaim: bool = True
    """Whether what it holds beyond its share may be taken back for another queue."""
    pool: EntryName | None = None
    """Its jobs run only there."""


class FlavorSpec(EntrySpec):
    """A named size for one replica."""

    cpu: Cpus | None = None
    memory: Size | None = None
    scratch: Size | None = None
    gpu: Gpus = 0
    gpu_compute_percent: Percent = 100
    """With `gpu_memory_percent`, a share of each card. On one machine, shares are bookkeeping."""
    gpu_memory_percent: Percent = 100
    architecture: Label | None = None
    vendor: Label | None = None
    accelerator: Label | None = None
    """The card's type, or a part of its name, such as H100."""

    @model_validator(mode="after")
    def _check_share(self) -> Self:
        if self.gpu == 0 and (self.gpu_compute_percent, self.gpu_memory_percent) != (100, 100):
            raise key_error("gpu", "a share of a card needs a card. Set it to at least 1")
        return self


class EnvironmentSpec(EntrySpec):
    path: AbsolutePath
    """The root of a conda or virtual environment on the server's machine."""


class StorageSpec(EntrySpec):
    """A folder that jobs may mount. One that is open to all tenants is always read-only."""

    path: AbsolutePath
    read_only: bool = False

    @property
    def is_writable(self) -> bool:
        return bool(self.tenants) and not self.read_only


class RegistrySpec(EntrySpec):
    """A place from which jobs may take images."""

    address: Annotated[str, Field(max_length=255), AfterValidator(check_registry_address)]
    """HOST[:PORT], or HOST[:PORT]/PREFIX for a part of it."""
    default: bool = False
    """Short names of images lie there."""
    insecure: bool = False
    """Allow plain HTTP, and any certificate."""


class Amount(Reply):
    cpu: float
    memory_bytes: int
    gpu: float
    """Shares of cards count as fractions."""


class Entry(Reply):
    name: str
    tenants: list[str]
    """Empty for all. Only an administrator is shown tenants other than their own."""


class Pool(Entry):
    region: str | None
    nodes: list[str]
    total: Amount
    free: Amount
    """What a job could be given now."""


class Queue(Entry):
    weight: int
    max_cpu: float | None
    max_memory: str | None
    max_gpu: int | None
    reclaim: bool
    pool: str | None
    used: Amount
    running: int
    waiting: int


class Flavor(Entry):
    cpu: float | None
    memory: str | None
    scratch: str | None
    gpu: int
    gpu_compute_percent: int
    gpu_memory_percent: int
    architecture: str | None
    vendor: str | None
    accelerator: str | None


class Environment(Entry):
    path: str


class Storage(Entry):
    path: str
    read_only: bool


class Registry(Entry):
    address: str
    default: bool
    insecure: bool


KINDS: dict[type[EntrySpec], type[Entry]] = {
    PoolSpec: Pool,
    QueueSpec: Queue,
    FlavorSpec: Flavor,
    EnvironmentSpec: Environment,
    StorageSpec: Storage,
    RegistrySpec: Registry,
}
