"""A spec -> the gang that it needs, with the defaults filled in from the nodes."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from trainshed.scheduler.model import Demand, Gang, Node
from trainshed.spec.catalog import FlavorSpec
from trainshed.spec.job import Resources
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import TrainingSpec

_NO_FLAVOR = FlavorSpec(name="none")
_LEAST_MILLICPUS = 10


@dataclass(frozen=True)
class _Role:
    name: str
    replicas: int
    resources: Resources
    flavor: str | None


def flavors_named(spec: JobSpec) -> set[str]:
    return {role.flavor for role in _roles(spec) if role.flavor is not None}


def gang_for(
    spec: JobSpec,
    nodes: Sequence[Node],
    flavors: Mapping[str, FlavorSpec] | None = None,
    *,
    max_cpu: float | None = None,
    cpu_per_gpu: float | None = None,
    may_use_gpu: bool = True,
) -> Gang:
    """The limits bound only the defaults, so that no job is refused for what it never asked."""
    node = max(nodes, key=lambda node: (len(node.gpus), node.millicpus))
    roles, is_training = _roles(spec), isinstance(spec, TrainingSpec)
    default_gpus = int(not is_training and may_use_gpu and len(node.gpus) > len(node.reserved_gpus))
    default_millicpus = min(1000, node.millicpus) if is_training else node.millicpus
    allowed = node.millicpus if max_cpu is None else round(max_cpu * 1000) // sum(role.replicas for role in roles)

    def demand(role: _Role) -> Demand:
        flavor, resources = (flavors or {})[role.flavor] if role.flavor else _NO_FLAVOR, role.resources
        gpus = flavor.gpu if role.flavor else default_gpus if resources.gpu is None else resources.gpu
        if (cpus := flavor.cpu or resources.cpu) is not None:
            millicpus = round(cpus * 1000)
        elif 0 < gpus <= len(node.gpus):
            each = min(node.millicpus / len(node.gpus), 1000 * (cpu_per_gpu or math.inf))
            millicpus = min(int(each * gpus * flavor.gpu_compute_percent / 100), allowed)
        else:
            millicpus = min(default_millicpus, max(allowed, 1000) if is_training else allowed)
        return Demand(
            role.name,
            role.replicas,
            max(millicpus, _LEAST_MILLICPUS),
            flavor.memory or resources.memory,
            gpus,
            gpu_compute_percent=flavor.gpu_compute_percent,
            gpu_memory_percent=flavor.gpu_memory_percent,
            scratch_bytes=flavor.scratch,
            architecture=flavor.architecture,
            vendor=flavor.vendor,
            accelerator=flavor.accelerator,
        )

    return tuple(map(demand, roles))


def _roles(spec: JobSpec) -> list[_Role]:
    """In the order of their ranks."""
    if isinstance(spec, TrainingSpec) and spec.roles:
        given = [(name, spec.roles[name]) for name in spec.role_names if name in spec.roles]
        return [
            _Role(name, role.replicas, Resources(), role.flavor)
            if role.flavor
            else _Role(name, role.replicas, _overlay(spec.resources, role.resources), spec.flavor)
            for name, role in given
        ]
    has_master = isinstance(spec, TrainingSpec) and spec.framework == "pytorch"
    counts = {"master": 1, "worker": spec.replicas - 1} if has_master else {"worker": spec.replicas}
    return [_Role(name, replicas, spec.resources, spec.flavor) for name, replicas in counts.items() if replicas]


def _overlay(base: Resources, changes: Resources) -> Resources:
    return base.model_copy(update={name: value for name, value in changes if value is not None})
