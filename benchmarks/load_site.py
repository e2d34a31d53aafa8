"""A real server with a history, a queue, running jobs and their followers, for `benchmarks.load`."""

import itertools
import sqlite3
import subprocess
import time
from contextlib import closing
from typing import NamedTuple

from tests.copies import copy_jobs
from tests.harness import Site, eventually, python, until_exists
from trainshed.client.local_server import stop_server
from trainshed.spec.status import ENDED

QUEUES = ("vision", "speech", "language")
SHAPES = [
    *({"resources": {"gpu": gpus}} for gpus in (1, 2, 4)),
    {"resources": {"gpu": 1, "memory": "1Gi"}, "priority": "low"},
    {"resources": {"gpu": 1}, "replicas": 2},
    {"resources": {"gpu": 2}, "replicas": 4, "min_available": 2},
]
#: A line a second, without starting a process for it.
CHATTER = 'exec 3<> <(:); while :; do echo "Reading the next shard, $SECONDS s in"; read -t 1 -u 3; done'
FOLLOWERS = """
import sys, threading
from trainshed import Client
client, lines = Client(home=sys.argv[1]), dict.fromkeys(sys.argv[2:], 0)
def follow(job):
    for _ in client.logs.lines(job, follow=True):
        lines[job] += 1
for job in lines:
    threading.Thread(target=follow, args=[job], daemon=True).start()
for _ in sys.stdin:
    print(min(lines.values()), flush=True)
"""


class Size(NamedTuple):
    finished: int
    waiting: int
    running: int
    followers: int
    owners: int = 10


class LoadedSite(Site):
    """Each running job holds one of the declared GPUs, and all waiting jobs need some. Others can still start."""

    def __init__(self, folder, size):
        super().__init__(folder)
        self.size, self._followers = size, None
        self._flags = f"--cpus={size.running + 2}", f"--gpus={size.running}", "--memory=1024Gi"

    def fill(self):
        size = self.size
        self.start(*self._flags)
        for queue in QUEUES:
            self.client.queues.create(queue, reclaim=False)
        self.client.queues.create("one-by-one", max_cpu=1)
        tenants = ["vendor" if n % 5 == 4 else "lab" for n in range(size.owners)]
        owners = [self.colleague(tenant=tenant, name=f"member-{n}") for n, tenant in enumerate(tenants)]
        self.member = owners[0]
        self.oldest = self.member.run("true", name="needle")
        ended = [owner.submit("false" if n == 9 else "true", name="sweep") for n, owner in enumerate(owners)]
        self._running = [
            owner.submit(CHATTER, name="chatter", queue=queue, priority="high", resources={"gpu": 1, "cpu": 1})
            for _, owner, queue in zip(range(size.running), itertools.cycle(owners), itertools.cycle(QUEUES))
        ]
        eventually(lambda: self._under_way() == {"running": size.running}, seconds=150)
        kinds = (
            list(itertools.product(owners, QUEUES[:2], SHAPES)) if size.owners > 1 else [(*owners, "vision", SHAPES[0])]
        )
        queued = [owner.submit("true", name="sweep", queue=queue, **shape) for owner, queue, shape in kinds]

        stop_server(self.home)
        copy_jobs(self.home.database_file, [job.id for job in ended], size.finished - len(ended) - 1)
        with closing(sqlite3.connect(self.home.database_file)) as database:
            (self.half_way,) = database.execute(
                "SELECT id FROM jobs WHERE serial = (SELECT max(serial) FROM jobs) - ?", [size.finished // 2 - 50]
            ).fetchone()
        copy_jobs(self.home.database_file, [job.id for job in queued], size.waiting - len(queued))
        self.waiting_job = queued[-1]

    def restart(self):
        """The seconds from starting the server to the first instruction of a job that is submitted at once."""
        if self.address is not None:
            stop_server(self.home)
        began = time.time()
        self.start(*self._flags)
        return float(self.lines(self.run("date +%s.%N"))[0]) - began

    def follow(self):
        if ids := [job.id for job in self._running[: self.size.followers]]:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            self._followers = subprocess.Popen(python(FOLLOWERS, self.home.path, *ids), **pipes)

    def check(self):
        """The load is what it is said to be, and every follower is still getting lines."""
        counts = self.client.jobs.counts()
        assert counts["succeeded"] + counts.get("failed", 0) >= self.size.finished, counts
        assert self._under_way() == {"queued": self.size.waiting, "running": self.size.running}, counts
        if self._followers is not None:
            before = self._fewest_lines()
            eventually(lambda: self._fewest_lines() > before)

    def handovers(self, number):
        """The seconds from one job's only instruction to the next one's, in a queue that runs one at a time."""
        go = self.cwd / f"go-{time.time()}"
        self.submit(until_exists(go), queue="one-by-one")
        chain = [self.submit(["date", "+%s.%N"], queue="one-by-one") for _ in range(number + 1)]
        go.touch()
        self.finish(chain[-1])
        return [later - earlier for earlier, later in itertools.pairwise(float(self.lines(job)[0]) for job in chain)]

    def close(self):
        if self._followers is not None:
            self._followers.kill()
            self._followers.communicate()
        if self.address is None:
            self.start(*self._flags)
        super().close()

    def stop_jobs(self):
        self.client.nodes.update(self.client.nodes.list().items[0].name, cordoned=True)
        for job in self.client.jobs.list(status=["starting", "running", "stopping"], limit=1000).items:
            self.client.jobs.stop(job.id, force=True)
        eventually(lambda: self._under_way().keys() <= {"queued"})

    def _under_way(self):
        return {status: n for status, n in self.client.jobs.counts().items() if status not in ENDED}

    def _fewest_lines(self):
        print(file=self._followers.stdin, flush=True)
        return int(self._followers.stdout.readline())
