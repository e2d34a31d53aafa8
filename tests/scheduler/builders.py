"""Small clusters and jobs, in a line each. A "slot" is one GPU with one CPU."""

from itertools import count

from trainshed.scheduler.model import Cluster, Demand, Holder, Node, Pool, Queue, Request, Slot
from trainshed.scheduler.schedule import schedule

_serials = count(1)


def node(name="box", gpus=4, cpus=16, **more):
    return Node(name, cpus * 1000, more.pop("memory", 2**36), tuple(range(gpus)), **more)


def demand(gpus=1, replicas=1, cpus=1, memory=None, role="worker", share=100, **more):
    return Demand(role, replicas, round(cpus * 1000), memory, gpus, share, share, **more)


def job(name, gpus=1, replicas=1, cpus=1, memory=None, share=100, *, gang=None, **more):
    """Jobs are submitted in the order in which they are made."""
    defaults = {"tenant": "lab", "user": "ann", "queue": "a", "priority": 2, "serial": next(_serials)}
    return Request(name, gang=gang or (demand(gpus, replicas, cpus, memory, share=share),), **defaults | more)


def running(request, *cards, on="box", seconds=0, **more):
    (needs,) = request.gang
    assert len(cards) == needs.gpus
    share = needs.gpu_compute_percent, needs.gpu_memory_percent
    slot = Slot(needs.role, 0, on, needs.millicpus, needs.memory_bytes, cards, *share)
    return Holder(request, (slot,), seconds, **more)


def singles(prefix, cards, on="box", **more):
    """One job on each card. The one on the lowest card is the youngest."""
    return [running(job(f"{prefix}{card}", **more), card, on=on, seconds=100 + card) for card in cards]


def cluster(nodes=None, holders=(), queues=None, pools=None, **more):
    nodes = (node(),) if nodes is None else tuple(nodes)
    pools = {pool.name: pool for pool in pools or [Pool(name) for name in {"default", *(n.pool for n in nodes)}]}
    queues = {queue.name: queue for queue in queues or [Queue("a"), Queue("b"), Queue("c")]}
    return Cluster(nodes, pools, queues, tuple(holders), **more)


def placements(state, *waiting):
    return {start.job_id: start.placement for start in schedule(state, waiting).starts}


def started(state, *waiting):
    return list(placements(state, *waiting))


def evicted(state, *waiting):
    return sorted(eviction.job_id for eviction in schedule(state, waiting).evictions)
