"""The defaults and limits that an administrator gives the jobs of a tenant, or of one of its projects."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator

from trainshed.spec.fields import EntryName, Input, PriorityName, any_case
from trainshed.spec.job import Cpus, Gpus, Mounts, ReplicaCount
from trainshed.spec.replies import Reply
from trainshed.spec.units import Size


class PolicySpec(Input):
    """What a project's policy leaves out comes from its tenant's."""

    queue: EntryName | None = None
    """For jobs that name none."""
    max_priority: PriorityName | None = None
    max_cpu: Cpus | None = None
    """With the other limits: the most for one job, over all its replicas."""
    max_memory: Size | None = None
    max_gpu: Gpus | None = None
    max_replicas: ReplicaCount | None = None
    placement: Annotated[Literal["pack", "spread"], BeforeValidator(any_case)] | None = None
    """Whether replicas go to the fullest nodes, which is the default, or to the emptiest."""
    environment: EntryName | None = None
    """For training jobs that name none and do not bring their submitter's Python."""
    mounts: Mounts | None = None
    """For jobs that have no `mounts`."""
    share_models: bool | None = None
    """Lets members share models of the hub with all tenants."""


class Policy(Reply):
    tenant: str
    project: str | None
    """Null for the tenant's own policy."""
    settings: dict[str, Any]
    """Those that are set here."""
