"""The processor time that the platform takes, from a training job's submission to its end, against the job's own.

The job is the DDP example on two replicas. It prints and records its loss several times a second, and its log is
followed, as `trainshed run` would. Ours are the server, the spawner, the supervisors and bubblewrap. A job of one
line goes first, since what a new server loads for its first job is no cost of training.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.peers.result import Result
from trainshed import Client
from trainshed.engine import environment
from trainshed.home import ServerAddress

EXAMPLE = Path(__file__).parents[2] / "examples" / "pytorch_ddp"
REPLICAS = 2
STEPS_PER_REPORT = 50
LOOK_SECONDS = 0.02
LOOKS_PER_SEARCH = 25


class Meter:
    """Each process's own time, as last seen. A supervisor has no parent that would add it up."""

    def __init__(self, server_pid: int) -> None:
        self._server = psutil.Process(server_pid)
        self._parts: dict[psutil.Process, str] = {self._server: "server"}
        self._seen: dict[psutil.Process, float] = {}
        self.search()
        self.look()
        self._before = dict(self._seen)

    def search(self) -> None:
        for process in self._server.children(recursive=True):
            with suppress(psutil.Error):
                if process.status() != psutil.STATUS_ZOMBIE:
                    self._parts[process] = self._part_of(process)

    def look(self) -> None:
        for process, part in self._parts.items():
            with suppress(psutil.Error):
                times = process.cpu_times()
                self._seen[process] = sum(times[:4] if part == "server" else times[:2])

    def seconds(self, part: str) -> float:
        return sum(now - self._before.get(each, 0) for each, now in self._seen.items() if self._parts[each] == part)

    def _part_of(self, process: psutil.Process) -> str:
        words = process.cmdline()
        is_agent = any("trainshed.agent" in word for word in words) or process.name() == "bwrap"
        return "agents" if is_agent else "server" if process.ppid() == self._server.pid else "job"


def measure_overhead(server: ServerAddress, steps: int) -> Result:
    python = environment.ensure(environment.default_root(), environment.detect_accelerator(), lambda _: None)
    spec = {
        "kind": "training",
        "framework": "pytorch",
        "replicas": REPLICAS,
        "code": EXAMPLE,
        "command": [str(python), "-m", "torch.distributed.run", "train.py"],
        "hyperparameters": {"steps": steps, "reports": steps // STEPS_PER_REPORT},
    }
    with Client(server.url, server.token) as client, ThreadPoolExecutor() as pool:
        first = client.jobs.create({"kind": "training", "code": EXAMPLE, "command": ["echo", "first"]})
        list(client.logs.lines(first.id, follow=True))
        meter, began, looks = Meter(server.pid), time.perf_counter(), 0
        job = client.jobs.create(spec)
        log = pool.submit(lambda: list(client.logs.lines(job.id, follow=True)))
        try:
            while not log.done():
                time.sleep(LOOK_SECONDS)
                if (looks := looks + 1) % LOOKS_PER_SEARCH == 0:
                    meter.search()
                meter.look()
        finally:
            client.jobs.stop(job.id, force=True)
        seconds = time.perf_counter() - began
        if client.jobs.wait(job.id).status != "succeeded":
            sys.exit("\n".join(["The training job failed:", *log.result()[-20:]]))
    # What a supervisor does after the last look at it is counted as if it had been busy throughout.
    server_seconds, agent_seconds = meter.seconds("server"), meter.seconds("agents") + REPLICAS * LOOK_SECONDS
    return Result(
        f"The platform's CPU time during {seconds:.0f} s of training, in % of the job's",
        f"{server_seconds:.2f} s in the server and {agent_seconds:.2f} s beside the job",
        f"the job {meter.seconds('job'):.1f} s",
        100 * (server_seconds + agent_seconds) / meter.seconds("job"),
        at_most=1,
    )
