"""A spec -> the gang that it needs, with the defaults filled in from the nodes."""

import heapq
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from trainshed.scheduler.barriers import can_host
from trainshed.scheduler.ledger import Kind
from trainshed.scheduler.model import Demand, Gang, Node, Toleration
from trainshed.spec.catalog import FlavorSpec
from trainshed.spec.evaluation import EvaluationSpec
from trainshed.spec.frameworks import WORKER
from trainshed.spec.job import Resources
from trainshed.spec.kubernetes import TolerationSpec
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import RoleSpec, TrainingSpec

_NO_FLAVOR = FlavorSpec(name="none")
_AS_THE_JOB = RoleSpec()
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
    common_tolerations: Sequence[TolerationSpec] = (),
) -> Gang:
    """The nodes and the limits bound only the defaults, so that no job is refused for what it never asked."""
    nodes, roles = list(map(_usable_part, nodes)), _roles(spec)
    is_modest = spec.kind in ("training", "export") or (isinstance(spec, EvaluationSpec) and not spec.runs_a_model)
    allowed = math.inf if max_cpu is None else round(max_cpu * 1000) // sum(role.replicas for role in roles)

    def default_millicpus(wish: Demand) -> float:
        suitable = _suitable(nodes, wish) or nodes
        node = max(suitable, key=lambda node: (bool(node.gpus) == bool(wish.gpus), len(node.gpus), node.millicpus))
        if 0 < wish.gpus <= len(node.gpus):
            each = min(node.millicpus / len(node.gpus), 1000 * (cpu_per_gpu or math.inf))
            return min(each * wish.gpus * wish.gpu_compute_percent / 100, allowed)
        if is_modest:
            return min(1000, node.millicpus)
        alike = [each for each in suitable if (each.pool, Kind.of(each)) == (node.pool, Kind.of(node))]
        return min(_largest_part(alike, wish.replicas), allowed)

    def demand(role: _Role) -> Demand:
        flavor, resources = (flavors or {})[role.flavor] if role.flavor else _NO_FLAVOR, role.resources
        gpus = flavor.gpu if role.flavor else resources.gpu
        wish = Demand(
            role.name,
            role.replicas,
            0,
            flavor.memory or resources.memory,
            1 if gpus is None else gpus,
            gpu_compute_percent=flavor.gpu_compute_percent,
            gpu_memory_percent=flavor.gpu_memory_percent,
            scratch_bytes=flavor.scratch,
            architecture=flavor.architecture,
            vendor=flavor.vendor,
            accelerator=flavor.accelerator,
            node_selector=tuple(sorted(spec.node_selector.items())),
            tolerations=tuple(map(toleration_of, (*common_tolerations, *spec.tolerations))),
        )
        if gpus is None and (is_modest or not may_use_gpu or not _suitable(nodes, wish)):
            wish = replace(wish, gpus=0)
        cpus = flavor.cpu or resources.cpu
        millicpus = int(default_millicpus(wish)) if cpus is None else round(cpus * 1000)
        return replace(wish, millicpus=max(millicpus, _LEAST_MILLICPUS))

    return tuple(map(demand, roles))


def _suitable(nodes: Sequence[Node], wish: Demand) -> list[Node]:
    with_cards = (node for node in nodes if len(node.gpus) - len(node.reserved_gpus) >= wish.gpus)
    return [node for node in with_cards if Kind.of(node).suits((wish,)) and can_host(node, wish)]


def _largest_part(nodes: Sequence[Node], replicas: int) -> int:
    """The most thousandths of a CPU that each of so many replicas can have."""
    return heapq.nlargest(replicas, (node.millicpus // parts for node in nodes for parts in range(1, replicas + 1)))[-1]


def _usable_part(node: Node) -> Node:
    """A default that counted on what other workloads hold would wait for ever."""
    left = max(node.millicpus - node.busy_millicpus, min(1000, node.millicpus))
    return replace(node, millicpus=left) if node.busy_millicpus else node


def toleration_of(spec: TolerationSpec) -> Toleration:
    return Toleration(spec.key, (spec.value or "") if spec.operator == "Equal" else spec.value, spec.effect)


def _roles(spec: JobSpec) -> list[_Role]:
    """In the order of their ranks."""
    if not isinstance(spec, TrainingSpec):
        return [_Role(WORKER, spec.replicas, spec.resources, spec.flavor)]
    return [_role(spec, name, replicas) for name, replicas in spec.role_counts.items()]


def _role(spec: TrainingSpec, name: str, replicas: int) -> _Role:
    own = spec.roles.get(name, _AS_THE_JOB)
    if own.flavor:
        return _Role(name, replicas, Resources(), own.flavor)
    if name == "launcher" and spec.has_idle_launcher:
        return _Role(name, replicas, own.resources, None)
    return _Role(name, replicas, _overlay(spec.resources, own.resources), spec.flavor)


def _overlay(base: Resources, changes: Resources) -> Resources:
    return base.model_copy(update={name: value for name, value in changes if value is not None})
