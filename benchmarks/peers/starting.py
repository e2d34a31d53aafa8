"""Starting jobs, beside Slurm; and what the platform costs while a job trains.

Both sides are in one network namespace and on the same two processors. The server has its default settings, so
commits are durable and each request's token is checked. Alone: `python -m benchmarks.peers.starting --help`.
"""

import argparse
import http.client
import json
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.peers.overhead import measure_overhead
from benchmarks.peers.result import Result
from benchmarks.peers.slurm import Slurm, running_slurm
from trainshed import Client
from trainshed.client.local_server import start_server, stop_server
from trainshed.home import Home, ServerAddress

CPUS = 2
#: Its output is the time of its first instruction.
CLOCK = ("date", "+%s.%N")


def measure(rounds: int = 40, jobs: int = 200, steps: int = 15_000) -> Iterator[Result]:
    results: list[Result] = []
    with _on_few_processors(), running_slurm(CPUS) as slurm, _running_server() as server:
        if rounds:
            results += _latencies(server, slurm, rounds)
        if jobs:
            results.append(_rates(server, slurm, jobs))
    yield from results
    if steps:  # outside the namespace, since the engine's environment may have to be built
        with _running_server() as server:
            result = measure_overhead(server, steps)
        yield result


@contextmanager
def _on_few_processors() -> Iterator[None]:
    usable = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(usable)[:CPUS])
    try:
        yield
    finally:
        os.sched_setaffinity(0, usable)


@contextmanager
def _running_server() -> Iterator[ServerAddress]:
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        try:
            yield start_server(home, ["--port=0", f"--cpus={CPUS}"])
        finally:
            stop_server(home)


def _latencies(server: ServerAddress, slurm: Slurm, rounds: int) -> list[Result]:
    """They take turns, after random pauses, so that all meet the same noise and no polling tick lines up with one."""
    with Client(server.url, server.token) as client:
        member = client.users.create("member", tenant="default", role="member").token
        ways: dict[str, Callable[[], float]] = {
            "administrator": partial(_time_submission, server.url, server.token, client),
            "srun": partial(_time_srun, slurm),
            "member": partial(_time_submission, server.url, member, client),
            "sbatch": partial(_time_sbatch, slurm),
        }
        seconds: dict[str, list[float]] = {name: [] for name in ways}
        for _ in range(rounds):
            for name in random.sample(list(ways), len(ways)):
                time.sleep(random.uniform(0.05, 0.3))
                seconds[name].append(ways[name]())
    ms = {name: statistics.median(times) * 1000 for name, times in seconds.items()}
    ours = f"{ms['administrator']:.1f} ms (a member's confined job: {ms['member']:.1f} ms)"
    work = "REST submission to the first instruction"
    return [
        Result(work, ours, f"`{peer}` {ms[peer]:.1f} ms", ms["administrator"] / ms[peer], at_most=target)
        for peer, target in (("srun", 1.5), ("sbatch", 0.1))
    ]


def _time_submission(url: str, token: str, client: Client) -> float:
    began_at = time.time()
    job_id = submit(url, token, CLOCK)
    client.jobs.wait(job_id)
    return float(next(client.logs.lines(job_id))) - began_at


def submit(url: str, token: str, command: tuple[str, ...]) -> str:
    """On a new connection, as each of Slurm's commands makes one."""
    with closing(http.client.HTTPConnection(urlsplit(url).netloc)) as connection:
        spec = json.dumps({"kind": "training", "command": command})
        connection.request("POST", "/api/v1/jobs", spec, {"Authorization": f"Bearer {token}"})
        return str(json.load(connection.getresponse())["id"])


def _time_srun(slurm: Slurm) -> float:
    began_at = time.time()
    return float(slurm.run("srun", *CLOCK)) - began_at


def _time_sbatch(slurm: Slurm) -> float:
    output = slurm.folder / "clock"
    output.unlink(missing_ok=True)
    began_at = time.time()
    slurm.run("sbatch", f"--output={output}", f"--wrap={' '.join(CLOCK)}")
    slurm.wait_for_jobs()
    return float(output.read_text()) - began_at


def _rates(server: ServerAddress, slurm: Slurm, jobs: int) -> Result:
    """Each side is handed the jobs one after the other. The time runs from the first submission to the last end."""
    with Client(server.url, server.token) as client:
        began = time.perf_counter()
        ids = [submit(server.url, server.token, ("true",)) for _ in range(jobs)]
        while unfinished := client.jobs.list(status=["queued", "starting", "running", "stopping"], limit=1).items:
            client.jobs.wait(unfinished[0].id)
        ours = jobs / (time.perf_counter() - began)
        outcomes = [client.jobs.get(job_id).status for job_id in ids]

    began = time.perf_counter()
    ids = [slurm.run("sbatch", "--parsable", "--output=/dev/null", "--wrap=true") for _ in range(jobs)]
    slurm.wait_for_jobs()
    theirs = jobs / (time.perf_counter() - began)
    states = slurm.run("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={','.join(ids)}").split()
    if outcomes != ["succeeded"] * jobs or states != ["COMPLETED"] * jobs:
        sys.exit(f"Not all empty jobs succeeded. Trainshed's ended as {set(outcomes)}, and Slurm's as {set(states)}.")
    work = f"{jobs} queued empty jobs on {CPUS} CPUs"
    return Result(work, f"{ours:.1f} jobs/s", f"`sbatch` {theirs:.2f} jobs/s", ours / theirs, at_least=10)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="0 leaves a part out.")
    parser.add_argument("--rounds", type=int, default=argparse.SUPPRESS, help="of timing one job's start")
    parser.add_argument("--jobs", type=int, default=argparse.SUPPRESS, help="to queue")
    parser.add_argument("--steps", type=int, default=argparse.SUPPRESS, help="of the training job")
    for result in measure(**vars(parser.parse_args())):
        print(result.row(), flush=True)


if __name__ == "__main__":
    main()
