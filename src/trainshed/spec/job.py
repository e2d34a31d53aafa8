"""What every kind of job has in common."""

from datetime import timedelta
from pathlib import PurePosixPath
from typing import Annotated, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from trainshed.spec.fields import (
    DisplayName,
    Input,
    Number,
    Priority,
    Text,
    VariableName,
    Whole,
    key_error,
    read_priority,
)
from trainshed.spec.units import Duration, Size

MAX_REPLICAS = 1024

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
        (f"TRAINSHED_{name}" for name in ("JOB_ID", "ATTEMPT", "OUTPUT_DIR", "CACHE_DIR", "METRICS_FILE")), "Remove it"
    ),
}


def _check_absolute(path: str) -> str:
    if not PurePosixPath(path).is_absolute():
        raise ValueError(f"{path!r} is not an absolute path. Give the whole path on the server's machine")
    return path


AbsolutePath = Annotated[str, AfterValidator(_check_absolute)]
ReplicaCount = Annotated[Whole, Field(ge=1, le=MAX_REPLICAS)]


class Resources(Input):
    """What one replica is given."""

    cpu: Annotated[Number, Field(ge=0.01, le=100_000)] | None = None
    """CPUs, possibly a fraction. A training job gets one, or its GPUs' share of the node's."""
    memory: Size | None = None
    """Memory that the scheduler sets aside for the replica."""
    gpu: Annotated[Whole, Field(ge=0, le=1024)] | None = None
    """Whole GPUs. A training job gets none; a fine-tune or an evaluation gets one where there is one."""


class BaseJobSpec(Input):
    unsupported_keys = frozenset(
        {"flavor", "image", "environment", "requirements", "mounts", "secrets", "hang_timeout", "on_hang", "notify"}
    )

    name: DisplayName | None = None
    """For display: 2 to 50 characters in any script. Several jobs may share a name."""
    project: Text = "default"
    queue: Text = "default"
    priority: Annotated[Priority, BeforeValidator(read_priority)] = Priority.MEDIUM
    """Also 1, 2 or 3, where 3 is high. Higher priorities start first."""
    resources: Resources = Field(default_factory=Resources)
    replicas: ReplicaCount = 1
    env: dict[VariableName, Text] = Field(default_factory=dict)
    retries: Annotated[Whole, Field(ge=0, le=1000)] = 0
    """Further attempts after a failure."""
    timeout: Duration | None = None
    """Running time, over all attempts, after which the job is stopped."""
    grace_period: Duration = timedelta(seconds=60)
    """From SIGTERM to SIGKILL."""
    submitter_env: dict[VariableName, str] = Field(default_factory=dict)
    """PATH and the like, filled in by the client for an administrator on the server's own machine."""

    @model_validator(mode="after")
    def _check_common(self) -> Self:
        for name in self.env.keys() & _SET_BY_PLATFORM.keys():
            raise key_error(f"env.{name}", f"Trainshed sets this variable itself. {_SET_BY_PLATFORM[name]}")
        if self.timeout == timedelta(0):
            raise key_error("timeout", "0 would stop the job at once. Leave it out to have no time limit")
        return self
