"""The CPU time of one scheduling pass over 10,000 waiting jobs and 1,000 nodes, and over a tenth of that.

The nodes are of three kinds in two pools. The jobs come from 20 queues, some with a quota, in a mix of sizes,
priorities, card shares, gangs and elastic gangs. "Empty" has no running job, so the pass places thousands. "Full" was
filled by half of the queues, so the pass keeps, preempts and reclaims.
"""

import argparse
import math
import random
import statistics
import time
from dataclasses import replace

from trainshed.scheduler.fairness import accrue
from trainshed.scheduler.model import Cluster, Demand, Gang, Holder, Node, Pool, Queue, Request
from trainshed.scheduler.schedule import schedule

GIB = 2**30
QUEUES = 20
JOBS_PER_NODE = 10
JOBS_PER_USER = 50


def make_node(index: int) -> Node:
    name, pool = f"node-{index:04}", "dedicated" if index % 5 == 0 else "public"
    if index % 7 == 0:
        return Node(name, 64_000, 256 * GIB, (), pool=pool)
    accelerator = "NVIDIA H100" if index % 3 == 0 else "NVIDIA A100"
    busy = frozenset({0} if index % 97 == 1 else ())
    node = Node(name, 96_000, 1024 * GIB, tuple(range(8)), vendor="nvidia", accelerator=accelerator, pool=pool)
    return replace(node, busy_gpus=busy, cordoned=index % 101 == 2)


def make_cluster(nodes: int) -> Cluster:
    pools = Pool("public"), Pool("dedicated", frozenset({"tenant-0", "tenant-1"}))
    queues = [
        Queue(f"queue-{index}", 1 + index % 3, max_gpus=nodes // 2 if index % 4 == 0 else None, reclaimable=index != 5)
        for index in range(QUEUES)
    ]
    return Cluster(tuple(map(make_node, range(nodes))), {p.name: p for p in pools}, {q.name: q for q in queues})


def make_gang(rng: random.Random) -> tuple[Gang, int | None]:
    """With its `min_available`."""
    (sort,) = rng.choices(["cpu", "share", "single", "gang"], [20, 10, 58, 12])
    if sort == "cpu":
        cpus = rng.choice([1, 2, 4, 8, 16, 32])
        return (Demand("worker", 1, cpus * 1000, rng.choice([None, cpus * 4 * GIB]), 0),), None
    if sort == "share":
        percent = rng.choice([25, 50])
        return (Demand("worker", 1, 2000, 16 * GIB, 1, percent, percent),), None
    gpus = rng.choice([1, 1, 1, 1, 2, 2, 4, 8] if sort == "single" else [1, 4, 8])
    worker = Demand("worker", 1, gpus * rng.choice([4000, 12_000]), rng.choice([None, gpus * 64 * GIB]), gpus)
    worker = replace(worker, accelerator=rng.choice([None, None, None, "H100"]))
    if sort == "single":
        return (worker,), None
    replicas = rng.choice([2, 2, 4, 4, 16])
    gang = replace(worker, role="master"), replace(worker, replicas=replicas - 1)
    return gang, rng.choice([None, None, None, replicas // 2])


def make_jobs(rng: random.Random, jobs: int, queues: int, first_serial: int) -> list[Request]:
    requests = []
    for serial in range(first_serial, first_serial + jobs):
        user = rng.randrange(max(jobs // JOBS_PER_USER, QUEUES))
        queue = user % queues
        gang, min_available = make_gang(rng)
        (priority,) = rng.choices([1, 2, 3], [15, 80, 5])
        names = f"job-{serial}", f"tenant-{queue // 2}", f"user-{user}", f"queue-{queue}"
        requests.append(Request(*names, priority, serial, gang, min_available, spread=queue % 7 == 0))
    return requests


def filled(rng: random.Random, cluster: Cluster, jobs: int) -> Cluster:
    """Half of the queues come first and borrow; then all of them fill what is left."""
    for wave, queues in enumerate([QUEUES // 2, QUEUES]):
        earlier = {request.job_id: request for request in make_jobs(rng, jobs, queues, first_serial=wave * jobs)}
        starts = schedule(cluster, list(earlier.values())).starts
        holders = tuple(Holder(earlier[start.job_id], start.placement, rng.uniform(60, 86_400)) for start in starts)
        cluster = replace(cluster, holders=cluster.holders + holders)
    return replace(cluster, served=accrue(cluster, 3600))


def measure(nodes: int, full: bool, repeats: int) -> float:
    rng, jobs = random.Random(0), nodes * JOBS_PER_NODE
    cluster = filled(rng, make_cluster(nodes), jobs) if full else make_cluster(nodes)
    waiting = make_jobs(rng, jobs, QUEUES, first_serial=2 * jobs)
    times = []
    for _ in range(repeats):
        began = time.process_time()
        decisions = schedule(cluster, waiting)
        times.append(time.process_time() - began)
    seconds = statistics.median(times)
    print(
        f"{'full' if full else 'empty':5} {nodes:6,} nodes {jobs:7,} waiting {len(cluster.holders):6,} running: "
        f"{seconds:6.3f} s, {len(decisions.starts):,} starts, {len(decisions.evictions):,} evictions"
    )
    return seconds


def measure_smallest(repeats: int = 2000) -> float:
    cluster = Cluster((make_node(1),), {"public": Pool("public")}, {"queue": Queue("queue")})
    waiting = [Request("job", "tenant", "user", "queue", 2, 1, (Demand("worker", 1, 1000, None, 1),))]
    began = time.process_time()
    for _ in range(repeats):
        schedule(cluster, waiting)
    return (time.process_time() - began) / repeats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=1000)
    parser.add_argument("--repeats", type=int, default=5, help="the median is printed")
    arguments = parser.parse_args()
    jobs = arguments.nodes * JOBS_PER_NODE
    for full in (False, True):
        tenth, whole = (measure(nodes, full, arguments.repeats) for nodes in (arguments.nodes // 10, arguments.nodes))
        print(f"      growth {whole / tenth:.1f}x; n log n would be {10 * math.log(jobs) / math.log(jobs / 10):.1f}x")
    print(f"one node, one waiting job: {measure_smallest() * 1000:.3f} ms")


if __name__ == "__main__":
    main()
