"""Starting jobs, beside Slurm; and what the platform costs while a job trains.

Both sides are in one network namespace and on the same two processors. The server has its default settings, so
commits are durable and each request's token is checked. Alone: `python -m benchmarks.peers.starting --help`.
"""

import argparse
import os
import random
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from http import HTTPStatus
from pathlib import Path

from benchmarks.peers.overhead import measure_overhead
from benchmarks.peers.rest import call
from benchmarks.peers.result import Result
from benchmarks.peers.slurm import Slurm, running_slurm
from trainshed import Client
from trainshed.client.local_server import start_server, stop_server
from trainshed.home import Home, ServerAddress

CPUS = 2
#: Its output is the time of its first instruction.
CLOCK = ("date", "+%s.%N")
#: After a submission, neither side is asked about the job for so long. Asking would take time from its start.
HANDS_OFF_SECONDS = 0.2


def measure(rounds: int = 40, jobs: int = 200, steps: int = 15_000) -> Iterator[Result]:
    results: list[Result] = []
    with _on_few_processors(), running_slurm(CPUS) as slurm, _running_server() as server:
        member = add_member(server)
        if rounds:
            results += _latencies(server, member, slurm, rounds)
        if jobs:
            results.append(_rates(server, member, slurm, jobs))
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


def add_member(server: ServerAddress) -> str:
    """Returns the token. A member's jobs are confined, and Slurm's are not, so those are a note beside the ratios."""
    with Client(server.url, server.token) as client:
        return client.users.create("member", tenant="default", role="member").token


def _latencies(server: ServerAddress, member: str, slurm: Slurm, rounds: int) -> list[Result]:
    """They take turns, after random pauses, so that all meet the same noise and no polling tick lines up with one."""
    with Client(server.url, server.token) as client:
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
    time.sleep(HANDS_OFF_SECONDS)
    client.jobs.wait(job_id)
    return float(next(client.logs.lines(job_id))) - began_at


def submit(url: str, token: str, command: tuple[str, ...]) -> str:
    """On a new connection, as each of Slurm's commands makes one."""
    spec = {"kind": "training", "command": command}
    return str(call(url, "/api/v1/jobs", spec, token, status=HTTPStatus.CREATED)["id"])


def _time_srun(slurm: Slurm) -> float:
    began_at = time.time()
    return float(slurm.run("srun", *CLOCK)) - began_at


def _time_sbatch(slurm: Slurm) -> float:
    output = slurm.folder / "clock"
    output.unlink(missing_ok=True)
    time.sleep(random.random())  # Slurm schedules each second, and any moment of that must be as likely
    began_at = time.time()
    slurm.run("sbatch", f"--output={output}", f"--wrap={' '.join(CLOCK)}")
    time.sleep(HANDS_OFF_SECONDS)
    slurm.wait_for_jobs()
    return float(output.read_text()) - began_at


def _rates(server: ServerAddress, member: str, slurm: Slurm, jobs: int) -> Result:
    """Each side is handed the jobs one after the other. The time runs from the first submission to the last end."""
    rate, confined_rate = empty_job_rate(server, server.token, jobs), empty_job_rate(server, member, jobs)
    peer_rate = _sbatch_rate(slurm, jobs)
    work = f"{jobs} queued empty jobs on {CPUS} CPUs"
    ours = f"{rate:.1f} jobs/s (a member's confined jobs: {confined_rate:.1f})"
    return Result(work, ours, f"`sbatch` {peer_rate:.2f} jobs/s", rate / peer_rate, at_least=10)


def empty_job_rate(server: ServerAddress, token: str, jobs: int) -> float:
    with Client(server.url, token) as client:
        began = time.perf_counter()
        ids = [submit(server.url, token, ("true",)) for _ in range(jobs)]
        while unfinished := client.jobs.list(status=["queued", "starting", "running", "stopping"], limit=1).items:
            client.jobs.wait(unfinished[0].id)
        seconds = time.perf_counter() - began
        if (outcomes := {client.jobs.get(job_id).status for job_id in ids}) != {"succeeded"}:
            sys.exit(f"Not all of Trainshed's empty jobs succeeded. They ended as {outcomes}.")
    return jobs / seconds


def _sbatch_rate(slurm: Slurm, jobs: int) -> float:
    began = time.perf_counter()
    ids = [slurm.run("sbatch", "--parsable", "--output=/dev/null", "--wrap=true") for _ in range(jobs)]
    slurm.wait_for_jobs()
    seconds = time.perf_counter() - began
    states = slurm.run("squeue", "--noheader", "--states=all", "--format=%T", f"--jobs={','.join(ids)}").split()
    if states != ["COMPLETED"] * jobs:
        sys.exit(f"Not all of Slurm's empty jobs succeeded. {len(states)} ended, as {set(states)}.")
    return jobs / seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="0 leaves a part out.")
    parser.add_argument("--rounds", type=int, default=argparse.SUPPRESS, help="of timing one job's start")
    parser.add_argument("--jobs", type=int, default=argparse.SUPPRESS, help="to queue")
    parser.add_argument("--steps", type=int, default=argparse.SUPPRESS, help="of the training job")
    for result in measure(**vars(parser.parse_args())):
        print(result.row(), flush=True)


if __name__ == "__main__":
    main()
