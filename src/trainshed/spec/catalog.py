"""What administrators set up by name, as it is sent and as it is shown: pools, queues, flavors and the like."""

import re
from functools import partial
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from trainshed.spec.fields import EntryName, Input, Text, Whole, any_case, key_error, matching
from trainshed.spec.image_address import check_registry_address
from trainshed.spec.job import AbsolutePath, Cpus, Gpus
from trainshed.spec.kubernetes import ImageAddress, ObjectName
from trainshed.spec.locations import check_path
from trainshed.spec.replies import Reply
from trainshed.spec.topic import AddressPattern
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
    image: ImageAddress | None = None
    """On a cluster, the address of the image for training jobs that name none."""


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


def _check_endpoint(endpoint: str) -> str:
    # It is not quoted, in case it holds a password.
    match = re.fullmatch(r"https?://([A-Za-z0-9][\w.-]*|\[[0-9a-fA-F:]+\])(?::([0-9]{1,5}))?/?", endpoint, re.ASCII)
    if match is None or int(match[2] or 0) > 65535:
        raise ValueError("is not an endpoint. Write https://HOST or http://HOST:PORT, with no bucket, path or keys")
    return endpoint.removesuffix("/")


Endpoint = Annotated[str, Field(max_length=300), AfterValidator(_check_endpoint)]
Bucket = Annotated[Text, AfterValidator(matching(r"[A-Za-z0-9][A-Za-z0-9_.-]{1,254}", "a bucket's name"))]
Region = Annotated[Text, AfterValidator(matching(r"[A-Za-z0-9_.-]{1,63}", "a region, such as us-east-1"))]
Export = Annotated[str, AfterValidator(matching(r"[^\s/]+:/.*", "an NFS export. Write HOST:/PATH"))]
Key = Annotated[str, Field(repr=False, exclude=True, json_schema_extra={"writeOnly": True})]


class StorageSpec(EntrySpec):
    """A host folder, an NFS export or an S3 bucket. One that is open to all tenants is always read-only."""

    read_only: bool = False
    path: AbsolutePath | None = None
    """A folder on the server's machine."""
    export: Export | None = None
    """The NFS export that must be mounted there."""
    claim: ObjectName | None = None
    """On a cluster, the PersistentVolumeClaim that pods mount, and that the server has at `path`."""
    bucket: Bucket | None = None
    """In place of `path`. The settings below go with it."""
    endpoint: Endpoint | None = None
    """Such as https://s3.eu-west-1.amazonaws.com or http://minio.internal:9000."""
    region: Region | None = None
    """us-east-1, if it is left out."""
    prefix: Annotated[Text, AfterValidator(check_path)] | None = None
    """The storage is only this folder of the bucket."""
    addressing: Annotated[Literal["path", "virtual"], BeforeValidator(any_case)] | None = None
    """`virtual` puts the bucket in the host name, as OBS demands. The default is `path`."""
    anonymous: bool = False
    """Send no keys. Without it, `access_key` and `secret_key` are required."""
    access_key: Key = ""
    """With `secret_key`: stored encrypted, and never shown."""
    secret_key: Key = ""

    @property
    def type(self) -> str:
        return "s3" if self.bucket else "nfs" if self.export else "claim" if self.claim else "host"

    @property
    def is_writable(self) -> bool:
        return bool(self.tenants) and not self.read_only

    @model_validator(mode="after")
    def _check_type(self) -> Self:
        if (self.path is None) == (self.bucket is None):
            raise key_error("path", "give either `path`, for a host folder or NFS, or `bucket`, for S3")
        of_s3 = ("endpoint", "region", "prefix", "addressing", "anonymous", "access_key", "secret_key")
        for key in filter(partial(getattr, self), ("export", "claim") if self.bucket else of_s3):
            raise key_error(key, f"does not go with `{'bucket' if self.bucket else 'path'}`. Remove it")
        if self.export and self.claim:
            raise key_error("claim", "give either `export` or `claim`, not both")
        if self.bucket and self.endpoint is None:
            raise key_error("endpoint", "is required. For AWS it is https://s3.REGION.amazonaws.com")
        if bool(self.access_key) != bool(self.secret_key):
            raise key_error("secret_key" if self.access_key else "access_key", "is missing. Give both keys")
        if self.anonymous and self.access_key:
            raise key_error("anonymous", "give either `anonymous` or keys, not both")
        for key in ("access_key", "secret_key"):
            if not re.fullmatch(r"[ -~]{0,1000}", value := getattr(self, key)) or value != value.strip():
                raise key_error(key, "holds a line break, a space at one end or a character outside ASCII. Remove it")
        return self


class RegistrySpec(EntrySpec):
    """A place from which jobs may take images."""

    address: Annotated[str, Field(max_length=255), AfterValidator(check_registry_address)]
    """HOST[:PORT], or HOST[:PORT]/PREFIX for a part of it."""
    default: bool = False
    """Short names of images lie there."""
    insecure: bool = False
    """Allow plain HTTP, and any certificate."""


class NotifierSpec(EntrySpec):
    """A service through which topics send."""

    url: Key = ""
    """As Apprise writes it. It is stored encrypted, and never shown."""
    signing_secret: Key = ""
    """Makes `url`, an HTTP address, a signed webhook: whsec_ and 24 to 64 random bytes in base64."""
    recipients: Annotated[list[AddressPattern], Field(max_length=100)] = Field(default_factory=list)
    """The addresses that subscribers may give, such as *@example.com or +44*. Without any, `url` says it all."""
    service: str = ""
    """Set by the server, from `url`."""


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
    image: str | None = None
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
    type: str
    """`host`, `nfs`, `claim` or `s3`."""
    read_only: bool
    path: str | None
    export: str | None
    claim: str | None = None
    bucket: str | None
    endpoint: str | None
    region: str | None
    prefix: str | None
    addressing: str | None
    anonymous: bool


class Registry(Entry):
    address: str
    default: bool
    insecure: bool


class Notifier(Entry):
    service: str
    recipients: list[str]


KINDS: dict[type[EntrySpec], type[Entry]] = {
    NotifierSpec: Notifier,
    PoolSpec: Pool,
    QueueSpec: Queue,
    FlavorSpec: Flavor,
    EnvironmentSpec: Environment,
    StorageSpec: Storage,
    RegistrySpec: Registry,
}
