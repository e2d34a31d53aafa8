"""Where the milliseconds go: from a REST submission to the job's first instruction, and in a queue of empty jobs.

It needs no Slurm. The server runs in this process, with its default settings, so that its steps can be timed.
"""

import argparse
import os
import signal
import statistics
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

import psutil

from benchmarks.peers.starting import CLOCK, CPUS, HANDS_OFF_SECONDS, add_member, empty_job_rate, submit
from trainshed import Client, server
from trainshed.api import requests
from trainshed.backends.local.spawning import Spawner
from trainshed.controller import starter
from trainshed.controller.loop import Controller
from trainshed.home import Home, ServerAddress
from trainshed.services import attempts, submission
from trainshed.settings import Settings

#: Each step lasts until the function beside it is called.
_SERVERS_STEPS = (
    ("Connecting, HTTP and routing", requests, "authenticate"),
    ("Checking the token", submission, "submit_job"),
    ("Checking the spec and planning", submission, "_enqueue"),
    ("Storing the job, answering and scheduling", attempts, "admit"),
    ("Storing the attempt", starter, "launch_inputs"),
    ("Checking rights again and compiling the launch", starter, "stage"),
    ("Making the job's folder", Spawner, "spawn"),
)
_STEPS = (*(name for name, _, _ in _SERVERS_STEPS), "The supervisor, until it has its records", "The sandbox, and exec")
#: The second and the third are done within the fourth.
_WORK = (
    ("Checking and storing a submission", submission, "submit_job"),
    ("Storing the attempt", attempts, "admit"),
    ("Storing that it runs, and that it has ended", attempts, "apply_update"),
    ("The rest of the controller's passes", Controller, "run_pass"),
    ("The launch and the job's folder", starter.Starter, "_start"),
)
_WARM_UP_ROUNDS = 2
_called_at: dict[str, float] = {}
_cpu_seconds: defaultdict[str, float] = defaultdict(float)


def _note_calls(step: str, owner: object, name: str) -> None:
    function = getattr(owner, name)

    def noted(*arguments: Any, **options: Any) -> Any:
        _called_at.setdefault(step, time.time())
        return function(*arguments, **options)

    setattr(owner, name, noted)


def _add_up_calls(work: str, owner: object, name: str) -> None:
    function = getattr(owner, name)

    def timed(*arguments: Any, **options: Any) -> Any:
        began = time.thread_time()
        try:
            return function(*arguments, **options)
        finally:
            _cpu_seconds[work] += time.thread_time() - began

    setattr(owner, name, timed)


def _time_steps(client: Client, url: str, token: str) -> list[float]:
    _called_at.clear()
    began_at = time.time()
    job_id = submit(url, token, CLOCK)
    time.sleep(HANDS_OFF_SECONDS)
    started_at = client.jobs.wait(job_id).started_at
    assert started_at is not None
    times = [began_at, *(_called_at[step] for step, _, _ in _SERVERS_STEPS), started_at.timestamp()]
    times.append(float(next(client.logs.lines(job_id))))
    return [*(later - earlier for earlier, later in pairwise(times)), times[-1] - began_at]


def _print_steps(address: ServerAddress, rounds: int) -> None:
    with Client(address.url, address.token) as client:
        tokens = address.token, add_member(address)
        both = [[_time_steps(client, address.url, token) for token in tokens] for _ in range(_WARM_UP_ROUNDS + rounds)]
    print("| Step, median (least) in ms | An administrator's job | A member's, confined |\n|---|---|---|")
    for index, step in enumerate((*_STEPS, "In all")):
        columns = ([pair[who][index] * 1000 for pair in both[_WARM_UP_ROUNDS:]] for who in (0, 1))
        print(f"| {step} |", *(f"{statistics.median(ms):.1f} ({min(ms):.1f}) |" for ms in columns))


def _clocks() -> tuple[float, float, float]:
    """The processor time of this thread, which is the client, of this process, and of the machine."""
    machine = psutil.cpu_times()
    return time.thread_time(), time.process_time(), machine.user + machine.nice + machine.system


def _print_work(address: ServerAddress, jobs: int) -> None:
    for work in _WORK:
        _add_up_calls(*work)
    before, rate = _clocks(), empty_job_rate(address, address.token, jobs)
    client, process, machine = (now - earlier for now, earlier in zip(_clocks(), before, strict=True))
    seconds = {work: _cpu_seconds[work] for work, _, _ in _WORK}
    seconds[_WORK[3][0]] -= seconds[_WORK[1][0]] + seconds[_WORK[2][0]]
    seconds["The rest of the server: HTTP, tokens, replies to the client"] = process - client - sum(seconds.values())
    seconds["The supervisor, bubblewrap, the command, and whatever else the machine runs"] = machine - process
    print(f"\n| For each of {jobs} empty jobs, at {rate:.1f} jobs/s | Processor time in ms |\n|---|---|")
    for work, total in seconds.items():
        print(f"| {work} | {total / jobs * 1000:.1f} |")


def _profile(address: ServerAddress, rounds: int, jobs: int) -> None:
    try:
        _print_steps(address, rounds)
        _print_work(address, jobs)
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30, help="of timing one job's start")
    parser.add_argument("--jobs", type=int, default=200, help="to queue")
    sizes, runs = vars(parser.parse_args()), []
    for step in _SERVERS_STEPS:
        _note_calls(*step)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        home = Home(Path(folder))
        home.claim()
        server.serve(home, Settings(port=0, cpus=CPUS), lambda at: runs.append(pool.submit(_profile, at, **sizes)))
        runs[0].result()


if __name__ == "__main__":
    main()
