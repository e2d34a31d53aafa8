"""What every kind of job has in common."""

import itertools
import re
from datetime import timedelta
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from trainshed.spec.annotations import Annotations
from trainshed.spec.arguments import argument_problem
from trainshed.spec.fields import (
    AlgorithmReference,
    DisplayName,
    EntryName,
    Input,
    Number,
    Priority,
    PriorityName,
    Text,
    VariableName,
    Whole,
    key_error,
    matching,
)
from trainshed.spec.hangs import HangTimeout
from trainshed.spec.kubernetes import NodeSelector, Tolerations
from trainshed.spec.locations import StoragePath
from trainshed.spec.notify import Notify
from trainshed.spec.paths import MOUNT_PATH, check_absolute, check_mount_point, overlap
from trainshed.spec.units import Duration, Size, parse_duration
from trainshed.spec.variables import GRACE_VARIABLE

MAX_REPLICAS = 1024
MAX_MOUNTS = 8

#: What a job of an administrator on the server's own machine keeps of its submitter's environment.
INHERITED_VARIABLES = (
    "PATH",
    "HOME",
    "LD_LIBRARY_PATH",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "CONDA_DEFAULT_ENV",
    "HF_HOME",
)
_SET_BY_PLATFORM = {
    "CUDA_VISIBLE_DEVICES": "Ask for GPUs with `resources.gpu`, or --gpu",
    **dict.fromkeys(
        (
            f"TRAINSHED_{name}"
            for name in ("JOB_ID", "ATTEMPT", "OUTPUT_DIR", "CACHE_DIR", "METRICS_FILE", "RESUME_FROM")
        ),
        "Remove it",
    ),
}


AbsolutePath = Annotated[str, AfterValidator(check_absolute)]
MountPoint = Annotated[str, Field(max_length=1000), AfterValidator(check_mount_point)]
ReplicaCount = Annotated[Whole, Field(ge=1, le=MAX_REPLICAS)]
KeptCheckpoints = Annotated[Whole, Field(ge=1, le=100_000)]
Cpus = Annotated[Number, Field(ge=0.01, le=100_000)]
User = Annotated[Text, AfterValidator(matching(r"[0-9]{1,9}(:[0-9]{1,9})?", "a user. Give UID or UID:GID, as numbers"))]
Gpus = Annotated[Whole, Field(ge=0, le=1024)]


class MountSpec(Input):
    storage: EntryName
    """A registered storage."""
    path: MountPoint
    """Where the job sees it."""
    read_only: bool = False
    """Mount it read-only, even if the storage is writable."""


def _check_mounts(mounts: list[MountSpec]) -> list[MountSpec]:
    if len(mounts) > MAX_MOUNTS:
        raise ValueError(f"a job has at most {MAX_MOUNTS} mounts")
    for one, other in itertools.permutations(mounts, 2):
        if one.storage == other.storage:
            raise ValueError(f"the storage {one.storage!r} is mounted twice. Mount it once")
        if PurePosixPath(one.path).is_relative_to(other.path):
            raise ValueError(f"{one.path} clashes with {other.path}. Give each storage a path outside the others")
    return mounts


Mounts = Annotated[list[MountSpec], AfterValidator(_check_mounts)]


class Resources(Input):
    """What one replica is given."""

    cpu: Cpus | None = None
    """May be a fraction. Without it, a training job gets one, or its GPUs' share of the node's. A fine-tune or an
    evaluation without a GPU gets all."""
    memory: Size | None = None
    """Is set aside for the replica, and is its limit. Without it there is no limit."""
    gpu: Gpus | None = None
    """Without it, a training job gets none, and a fine-tune or an evaluation one where there is one."""

    @property
    def is_given(self) -> bool:
        return any(value is not None for _, value in self)


class BaseJobSpec(Input):
    name: DisplayName | None = None
    """For display: 2 to 50 characters in any script. Without it, the script's or the dataset's. Jobs may share one."""
    algorithm: AlgorithmReference | None = None
    """A saved job template, as NAME or NAME@VERSION. The job then gives only what differs, and needs no `kind`."""
    project: Text = "default"
    """A project of your tenant."""
    queue: EntryName | None = None
    """Without it, the project's default queue."""
    pool: EntryName | None = None
    """The only pool that it may run in."""
    priority: PriorityName = Priority.MEDIUM
    """Also 1, 2 or 3, where 3 is high. Higher priorities start first."""
    resources: Resources = Field(default_factory=Resources)
    """For each replica. Its defaults shrink to fit a quota or a policy."""
    flavor: EntryName | None = None
    """A named size, in place of `resources`."""
    replicas: ReplicaCount = 1
    """How many copies start together. Only a training job or a fine-tune can have several."""
    image: Annotated[Text, Field(min_length=1, max_length=500)] | None = None
    """NAME or NAME:VERSION in the image catalogue, or an address on an allowed registry."""
    registry_secret: Text | None = None
    """A stored secret that holds USER:PASSWORD for the image's registry."""
    user: User | None = None
    """UID or UID:GID inside the container. Without it, the image's; on a cluster, the server's."""
    shared_memory: Size | None = None
    """The size of /dev/shm. Without it, half of the machine's memory; on a cluster, all that the job may use."""
    annotations: Annotations = Field(default_factory=dict)
    """Kept with the job. They label its containers, or annotate its pods."""
    node_selector: NodeSelector = Field(default_factory=dict)
    """On a cluster, the labels that its nodes must have."""
    tolerations: Tolerations = Field(default_factory=list)
    """On a cluster, the taints that do not keep it off a node."""
    log_path: StoragePath | None = None
    """A storage path to which the logs are saved too."""
    mounts: Mounts = Field(default_factory=list)
    """Up to 8 storages. Without it, the project's default mounts."""
    secrets: dict[VariableName, Text] = Field(default_factory=dict)
    """Variables, each with the name of a stored secret."""
    env: dict[VariableName, Text] = Field(default_factory=dict)
    """Variables for the job."""
    retries: Annotated[Whole, Field(ge=0, le=1000)] = 0
    """Further attempts after a failure."""
    timeout: Duration | None = None
    """Running time, over all attempts, after which the job is stopped."""
    grace_period: Duration = timedelta(seconds=60)
    """From SIGTERM to SIGKILL."""
    hang_timeout: HangTimeout = timedelta(minutes=30)
    """With no new output, metric or checkpoint for so long, the job is suspected of hanging. Or `off`."""
    on_hang: Literal["warn", "restart", "stop"] = "warn"
    """`warn` lets the job go on, `restart` spends one of the `retries`, and `stop` fails the job."""
    notify: Notify | None = None
    """Who is told of the job's events. A topic's name alone will do."""
    submitter_env: dict[VariableName, str] = Field(default_factory=dict)
    """PATH and the like. The client fills it in for an administrator on the server's own machine."""

    @model_validator(mode="before")
    @classmethod
    def _read_grace_variable(cls, data: Any) -> Any:
        env = data.get("env") if isinstance(data, dict) else None
        if isinstance(env, dict) and GRACE_VARIABLE in env and data.get("grace_period") is None:
            if not re.fullmatch(r"[0-9]{1,8}", str(env[GRACE_VARIABLE])):
                raise key_error(f"env.{GRACE_VARIABLE}", "is not a whole number of seconds")
            data = data | {"grace_period": env[GRACE_VARIABLE]}
        return data

    @model_validator(mode="after")
    def _check_common(self) -> Self:
        seconds = self.env.get(GRACE_VARIABLE)
        if seconds is not None and (not seconds.isdecimal() or parse_duration(seconds) != self.grace_period):
            raise key_error(
                "grace_period", f"`env.{GRACE_VARIABLE}` sets it too, to {seconds[:20]}. Remove one of them"
            )
        for key, names in (("env", self.env), ("secrets", self.secrets)):
            for name in names.keys() & _SET_BY_PLATFORM.keys():
                raise key_error(f"{key}.{name}", f"Trainshed sets this variable itself. {_SET_BY_PLATFORM[name]}")
        for name, value in self.env.items():
            if problem := argument_problem([f"{name}={value}"]):
                raise key_error(f"env.{name}", problem)
        for name in self.env.keys() & self.secrets.keys():
            raise key_error(f"secrets.{name}", "is also under `env`. Remove one of them")
        if self.flavor is not None and self.resources.is_given:
            raise key_error("flavor", "give either `flavor` or `resources`, not both")
        if self.registry_secret is not None and self.image is None:
            raise key_error("registry_secret", "there is no `image` to pull with it. Add one, or remove this")
        for mount in self.mounts:
            if self.image is not None and overlap(mount.path, MOUNT_PATH):
                raise key_error(
                    "mounts", f"{mount.path} clashes with the job's folder, {MOUNT_PATH}. Choose another path"
                )
        if self.timeout == timedelta(0):
            raise key_error("timeout", "0 would stop the job at once. Leave it out to have no time limit")
        return self
