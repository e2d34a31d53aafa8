"""Which queues, pools and nodes a job may use."""

from collections.abc import Iterable

from trainshed.scheduler.model import TRAINING, Cluster, Node, Request


def may_use_queue(cluster: Cluster, tenant: str, name: str) -> bool:
    queue = cluster.queues.get(name)
    return queue is not None and (not queue.tenants or tenant in queue.tenants)


def may_submit_to(cluster: Cluster, tenant: str, name: str) -> bool:
    return may_use_queue(cluster, tenant, name) and tenant not in cluster.queues[name].closed_to


def may_use_pool(cluster: Cluster, tenant: str, name: str) -> bool:
    pool = cluster.pools.get(name)
    return pool is not None and (not pool.tenants or tenant in pool.tenants)


def pool_order(cluster: Cluster) -> list[str]:
    """Dedicated pools come first, which leaves the public ones to the tenants that have no other."""
    return sorted(cluster.pools, key=lambda name: (not cluster.pools[name].tenants, name))


def pools_for(cluster: Cluster, request: Request) -> list[str]:
    if not may_use_queue(cluster, request.tenant, request.queue):
        return []
    bound = cluster.queues[request.queue].pool
    return [
        name
        for name in pool_order(cluster)
        if bound in (None, name) and request.pool in (None, name) and may_use_pool(cluster, request.tenant, name)
    ]


def takes_jobs(node: Node) -> bool:
    return node.scenario == TRAINING and not node.cordoned


def by_pool(nodes: Iterable[Node]) -> dict[str, list[Node]]:
    pools: dict[str, list[Node]] = {}
    for node in nodes:
        pools.setdefault(node.pool, []).append(node)
    return pools
