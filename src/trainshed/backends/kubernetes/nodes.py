"""The cluster's nodes, and what other workloads take of them, in the scheduler's terms. Pure functions."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from trainshed.backends.kubernetes.accelerators import Stack, cards_of
from trainshed.backends.kubernetes.names import INSTALLATION, POOL, SCENARIO, Object, labels_of
from trainshed.backends.kubernetes.quantities import amounts, requests_of, seconds
from trainshed.scheduler.model import TRAINING, Node, Taint

#: As `uname -m` has them, which is how flavors name them.
_ARCHITECTURES = {"amd64": "x86_64", "arm64": "aarch64"}
#: The cluster sets these while a node is unwell or about to go.
_PASSING_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.kubernetes.io/", "ToBeDeletedByClusterAutoscaler")


@dataclass(frozen=True)
class ClusterNode:
    node: Node
    stack: Stack | None
    #: Since when its kubelet has been silent, or has said that it cannot run pods.
    unready_since: float | None
    boot_id: str | None


@dataclass(frozen=True)
class Workload:
    """A pod that is not a job of this installation."""

    node: str
    requests: Counter[str]
    #: It belongs to its node, as a DaemonSet's pod does, so nothing can wait for it to leave.
    is_permanent: bool


def read_node(item: Object) -> ClusterNode:
    metadata, spec, status, labels = item["metadata"], item.get("spec", {}), item.get("status", {}), labels_of(item)
    allocatable = amounts(status.get("allocatable"))
    cards = cards_of(allocatable, labels, metadata.get("annotations") or {})
    ready: Object = next((each for each in status.get("conditions", ()) if each["type"] == "Ready"), {})
    taints = [Taint(each["key"], each.get("value", ""), each["effect"]) for each in spec.get("taints", ())]
    taints = [taint for taint in taints if taint.effect != "PreferNoSchedule"]
    passing = [taint for taint in taints if taint.key.startswith(_PASSING_TAINTS)]
    architecture = labels.get("kubernetes.io/arch") or status.get("nodeInfo", {}).get("architecture", "")
    trouble = None
    if ready.get("status") != "True":
        trouble = "not ready"
    elif spec.get("unschedulable"):
        trouble = "cordoned"
    elif passing:
        trouble = f"marked {passing[0].key.rpartition('/')[2]}"
    node = Node(
        name=metadata["name"],
        millicpus=allocatable["cpu"],
        memory_bytes=allocatable["memory"],
        gpus=tuple(range(cards.count)) if cards else (),
        scratch_bytes=allocatable["ephemeral-storage"] or None,
        architecture=_ARCHITECTURES.get(architecture, architecture),
        vendor=cards.stack.vendor if cards else "",
        accelerator=cards.name if cards else "",
        gpu_memory_bytes=cards.memory_bytes if cards else None,
        pool=labels.get(POOL) or "default",
        scenario=labels.get(SCENARIO) or TRAINING,
        cordoned=trouble is not None,
        trouble=trouble,
        # The scheduler knows a cluster's node by its having labels.
        labels=tuple(sorted(labels.items())) or (("kubernetes.io/hostname", metadata["name"]),),
        taints=tuple(_for_cards(taint, cards.stack if cards else None) for taint in taints if taint not in passing),
        shares_cards=cards is not None and cards.stack.memory is not None,
    )
    unready_since = None if ready.get("status") == "True" else seconds(ready.get("lastTransitionTime"))
    return ClusterNode(node, cards.stack if cards else None, unready_since, status.get("nodeInfo", {}).get("bootID"))


def _for_cards(taint: Taint, stack: Stack | None) -> Taint:
    """By custom, a taint that is named after a resource keeps off only the pods that do not ask for it."""
    return taint._replace(spares_gpu_jobs=stack is not None and taint.key == stack.cards)


def read_workload(installation: str, pod: Object) -> Workload | None:
    if labels_of(pod).get(INSTALLATION) == installation or not pod["spec"].get("nodeName"):
        return None
    owners = {owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())}
    requests = requests_of(pod["spec"])
    return Workload(pod["spec"]["nodeName"], requests, bool(owners & {"DaemonSet", "Node"})) if requests else None


def with_workloads(nodes: Iterable[ClusterNode], workloads: Iterable[Workload]) -> list[Node]:
    used: defaultdict[tuple[str, bool], Counter[str]] = defaultdict(Counter)
    for workload in workloads:
        used[workload.node, workload.is_permanent] += workload.requests
    left = (_without(each, used[each.node.name, True], used[each.node.name, False]) for each in nodes)
    return sorted(left, key=lambda node: node.name)


def _without(found: ClusterNode, permanent: Counter[str], passing: Counter[str]) -> Node:
    node = found.node
    # Which card a pod has is not told, and another's share of a card is counted as all of it.
    cards = (permanent + passing)[found.stack.cards] if found.stack else 0
    return replace(
        node,
        millicpus=max(node.millicpus - permanent["cpu"], 0),
        memory_bytes=max(node.memory_bytes - permanent["memory"], 0),
        busy_millicpus=passing["cpu"],
        busy_memory_bytes=passing["memory"],
        busy_gpus=frozenset(node.gpus[::-1][:cards]),
    )
