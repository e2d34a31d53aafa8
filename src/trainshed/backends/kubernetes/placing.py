"""What a pod tells the cluster's scheduler: where it may run, and where ours would have it. Pure functions."""

from trainshed.backends.kubernetes.accelerators import NAME_LABELS, card_resources
from trainshed.backends.kubernetes.names import POOL, SCENARIO, Object
from trainshed.backends.kubernetes.nodes import ClusterNode
from trainshed.launch.model import Admitted
from trainshed.scheduler.model import TRAINING, Demand, Slot

_PREFERRED_NODES = 16
#: Weights go up to 100. The planned node must win even against one with the best score.
_PLANNED_WEIGHT, _SCORE_WEIGHT = 100, 0.5


def resources(slot: Slot, demand: Demand, planned: ClusterNode) -> Object:
    limits = {"cpu": f"{slot.millicpus}m", **card_resources(slot, planned.node, planned.stack)}
    limits |= {"memory": str(slot.memory_bytes)} if slot.memory_bytes else {}
    scratch = {"ephemeral-storage": str(demand.scratch_bytes)} if demand.scratch_bytes else {}
    return {"requests": limits | scratch, "limits": limits}


def tolerations(slot: Slot, demand: Demand, planned: ClusterNode) -> list[Object]:
    listed: list[Object] = []
    for key, value, effect in demand.tolerations:
        match = {"operator": "Exists"} if value is None else {"operator": "Equal", "value": value}
        listed.append({"key": key, **match, **({"effect": effect} if effect else {})})
    return listed + ([{"key": planned.stack.cards, "operator": "Exists"}] if slot.gpus and planned.stack else [])


def affinity(admitted: Admitted, slot: Slot, planned: ClusterNode) -> Object:
    """Any node that is like the planned one will do, since a gang's nodes are all of one pool and kind."""
    labels = dict(planned.node.labels)
    names = ["kubernetes.io/arch", "kubernetes.io/os", *(NAME_LABELS if slot.gpus else ())]
    alike = [_is(name, labels[name]) for name in names if name in labels]
    closed = [{"key": "metadata.name", "operator": "NotIn", "values": [name]} for name in admitted.closed_nodes]
    terms = [
        {"matchExpressions": [pool, scenario, *alike], **({"matchFields": closed} if closed else {})}
        for pool in _is_or_defaults_to(POOL, planned.node.pool, "default")
        for scenario in _is_or_defaults_to(SCENARIO, TRAINING, TRAINING)
    ]
    best = sorted(admitted.node_scores.items(), key=lambda pair: -pair[1])[:_PREFERRED_NODES]
    weights = {name: max(round(score * _SCORE_WEIGHT), 1) for name, score in best} | {slot.node: _PLANNED_WEIGHT}
    preferred = [
        {"weight": weight, "preference": {"matchFields": [_is("metadata.name", name)]}}
        for name, weight in weights.items()
    ]
    return {
        "nodeAffinity": {
            "requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms},
            "preferredDuringSchedulingIgnoredDuringExecution": preferred,
        }
    }


def _is(key: str, value: str) -> Object:
    return {"key": key, "operator": "In", "values": [value]}


def _is_or_defaults_to(label: str, value: str, default: str) -> list[Object]:
    return [_is(label, value), *([{"key": label, "operator": "DoesNotExist"}] if value == default else ())]
