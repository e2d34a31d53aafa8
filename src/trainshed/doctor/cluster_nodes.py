"""Checks of a cluster's nodes and their cards. Pure functions."""

import platform
from collections import Counter
from collections.abc import Iterator, Sequence

from trainshed.backends.kubernetes.names import Object, labels_of
from trainshed.backends.kubernetes.nodes import read_node
from trainshed.backends.kubernetes.quantities import amounts
from trainshed.doctor.finding import Finding, Level
from trainshed.scheduler.barriers import barrier
from trainshed.scheduler.demands import toleration_of
from trainshed.scheduler.model import TRAINING, Demand, Node
from trainshed.spec.kubernetes import KubernetesSettings
from trainshed.spec.units import count, describe_size

_MAX_NAMED = 5
#: Feature discovery sets these where it sees a card, whether or not its driver works.
_SIGNS_OF_A_CARD = (
    "nvidia.com/gpu.present",
    "feature.node.kubernetes.io/pci-10de.present",
    "feature.node.kubernetes.io/amd-gpu",
)


def check_nodes(items: Sequence[Object], settings: KubernetesSettings) -> Finding:
    nodes = [read_node(item).node for item in items]
    closed = {node.name: why for node in nodes if (why := _why_closed(node, settings))}
    usable = [node for node in nodes if node.name not in closed]
    others = f" {_some([f'{name} {why}' for name, why in closed.items()])}." if closed else ""
    if not usable:
        fix = "Bring a node up, uncordon it, or tolerate its taint under `kubernetes.tolerations`."
        return Finding("nodes", Level.FAILED, f"No node takes jobs.{others}", fix)
    cpus, memory_bytes = sum(node.millicpus for node in usable) / 1000, sum(node.memory_bytes for node in usable)
    detail = (
        f"Jobs can use {len(usable)} of {count(len(nodes), 'node')}, with {count(cpus, 'CPU')} and "
        f"{describe_size(memory_bytes)}. Pools: {', '.join(sorted({node.pool for node in usable}))}.{others}"
    )
    if idle := [node.name for node in nodes if node.gpus and node.name in closed and node.scenario == TRAINING]:
        fix = f"To use the cards of {_some(idle)}, mend that, or tolerate the taint under `kubernetes.tolerations`."
        return Finding("nodes", Level.WARNING, detail, fix)
    if foreign := [node.name for node in usable if node.architecture != platform.machine()]:
        detail += f" The server's Python does not run on {_some(foreign)}, of another architecture."
        return Finding("nodes", Level.WARNING, detail, "Give jobs there an image with Python 3.11 or later.")
    return Finding("nodes", Level.OK, detail)


def _why_closed(node: Node, settings: KubernetesSettings) -> str | None:
    if node.trouble:
        return f"is {node.trouble}"
    if node.scenario != TRAINING:
        return f"is kept for {node.scenario}"
    tolerations = tuple(map(toleration_of, settings.tolerations))
    found = barrier(node, Demand("any", 1, 0, None, len(node.gpus), tolerations=tolerations))
    return found[1] if found else None


def check_accelerators(items: Sequence[Object]) -> Finding:
    nodes = [read_node(item).node for item in items]
    kinds = Counter(node.accelerator or node.vendor for node in nodes for _ in node.gpus)
    detail = f"{', '.join(f'{number} x {name}' for name, number in kinds.items()) or 'No node offers a card'}."
    if problems := [problem for item in items for problem in _card_problems(item)]:
        fixes = dict.fromkeys(fix for _, fix in problems)
        return Finding("gpus", Level.WARNING, f"{detail} {_some([what for what, _ in problems])}.", " ".join(fixes))
    return Finding("gpus", Level.OK, detail if kinds else f"{detail} Jobs run on the CPU.")


def _card_problems(item: Object) -> Iterator[tuple[str, str]]:
    found, status = read_node(item), item.get("status", {})
    present, offered, name = amounts(status.get("capacity")), amounts(status.get("allocatable")), found.node.name
    if found.stack and (broken := present[found.stack.cards] - offered[found.stack.cards]) > 0:
        yield f"{name} has {count(broken, 'unhealthy card')}", "Read the log of the node's device plugin."
    if any(resource.startswith("nvidia.com/mig-") for resource in +offered):
        yield f"{name} offers MIG slices, which no job asks for", "Use the device plugin's MIG strategy `single`."
    elif not found.stack and any(labels_of(item).get(label) == "true" for label in _SIGNS_OF_A_CARD):
        yield f"{name} has a card and offers none", "Install the driver and the vendor's device plugin."


def _some(phrases: Sequence[str]) -> str:
    rest = len(phrases) - _MAX_NAMED
    return "; ".join(phrases[:_MAX_NAMED]) + (f"; and {rest} more" if rest > 0 else "")
