"""A spec -> the gang that it needs, with the defaults filled in from the nodes."""

from collections.abc import Sequence

from trainshed.scheduler.model import Demand, Gang, Node
from trainshed.spec.job import Resources
from trainshed.spec.parse import JobSpec
from trainshed.spec.training import TrainingSpec


def gang_for(spec: JobSpec, nodes: Sequence[Node]) -> Gang:
    largest = max(nodes, key=lambda node: (len(node.gpus), node.millicpus))
    if not isinstance(spec, TrainingSpec):
        gpus = min(len(largest.gpus), 1) if spec.resources.gpu is None else spec.resources.gpu
        return (_demand("worker", 1, spec.resources, gpus, largest, plain_millicpus=largest.millicpus),)
    return tuple(
        _demand(role, replicas, resources, resources.gpu or 0, largest, plain_millicpus=min(1000, largest.millicpus))
        for role, replicas, resources in _roles(spec)
        if replicas
    )


def _roles(spec: TrainingSpec) -> list[tuple[str, int, Resources]]:
    if spec.roles:
        given = [(name, spec.roles[name]) for name in spec.role_names if name in spec.roles]
        return [(name, role.replicas, _overlay(spec.resources, role.resources)) for name, role in given]
    if spec.framework == "pytorch":
        return [("master", 1, spec.resources), ("worker", spec.replicas - 1, spec.resources)]
    return [("worker", spec.replicas, spec.resources)]


def _overlay(base: Resources, changes: Resources) -> Resources:
    return base.model_copy(update={name: value for name, value in changes if value is not None})


def _demand(role: str, replicas: int, resources: Resources, gpus: int, node: Node, plain_millicpus: int) -> Demand:
    if resources.cpu is not None:
        millicpus = round(resources.cpu * 1000)
    elif 0 < gpus <= len(node.gpus):
        millicpus = node.millicpus * gpus // len(node.gpus)
    else:
        millicpus = plain_millicpus
    return Demand(role, replicas, millicpus, resources.memory, gpus)
