"""What keeps a replica off a node however empty that is."""

from trainshed.scheduler.model import WHOLE_CARD_PERCENT, Demand, Node, Taint


def can_host(node: Node, demand: Demand) -> bool:
    return has_scratch(node, demand) and (not node.labels or barrier(node, demand) is None)


def has_scratch(node: Node, demand: Demand) -> bool:
    """A disk of unknown size is given the benefit of the doubt."""
    return demand.scratch_bytes is None or node.scratch_bytes is None or demand.scratch_bytes <= node.scratch_bytes


def barrier(node: Node, demand: Demand) -> tuple[str, str] | None:
    """On a cluster: the key of the spec to change, and what is wrong with the node."""
    for key, value in demand.node_selector:
        if (key, value) not in node.labels:
            return "node_selector", f"lacks the label {key}={value}"
    for taint in node.taints:
        if not _tolerates(demand, taint):
            return "tolerations", f"has the taint {taint.key}{f'={taint.value}' * bool(taint.value)}:{taint.effect}"
    is_share = min(demand.gpu_compute_percent, demand.gpu_memory_percent) < WHOLE_CARD_PERCENT
    if is_share and not node.shares_cards:
        return "flavor", "cannot share a card, which takes HAMi or Volcano's vGPU"
    return None


def _tolerates(demand: Demand, taint: Taint) -> bool:
    return (taint.spares_gpu_jobs and demand.gpus > 0) or any(
        key == taint.key and value in (None, taint.value) and effect in (None, taint.effect)
        for key, value, effect in demand.tolerations
    )
