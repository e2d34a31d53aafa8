"""Where the milliseconds go between a REST submission and the job's first instruction. It needs no Slurm.

The server runs in this process, with its default settings, so that the ends of its steps can be noted.
"""

import argparse
import os
import signal
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path
from typing import Any

from benchmarks.peers.starting import CLOCK, CPUS, HANDS_OFF_SECONDS, add_member, submit
from trainshed import Client, server
from trainshed.api import requests
from trainshed.backends.local.spawning import Spawner
from trainshed.controller import starter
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
_WARM_UP_ROUNDS = 2
_called_at: dict[str, float] = {}


def _note_calls(step: str, owner: object, name: str) -> None:
    function = getattr(owner, name)

    def noted(*arguments: Any, **options: Any) -> Any:
        _called_at.setdefault(step, time.time())
        return function(*arguments, **options)

    setattr(owner, name, noted)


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


def _print_table(address: ServerAddress, rounds: int) -> None:
    try:
        with Client(address.url, address.token) as client:
            tokens = address.token, add_member(address)
            both = [[_time_steps(client, address.url, t) for t in tokens] for _ in range(_WARM_UP_ROUNDS + rounds)]
        print("| Step, median (least) in ms | An administrator's job | A member's, confined |\n|---|---|---|")
        for index, step in enumerate((*_STEPS, "In all")):
            columns = ([pair[who][index] * 1000 for pair in both[_WARM_UP_ROUNDS:]] for who in (0, 1))
            print(f"| {step} |", *(f"{statistics.median(ms):.1f} ({min(ms):.1f}) |" for ms in columns))
    finally:
        os.kill(os.getpid(), signal.SIGTERM)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    for step in _SERVERS_STEPS:
        _note_calls(*step)
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        home = Home(Path(folder))
        home.claim()
        tables = []
        server.serve(home, Settings(port=0, cpus=CPUS), lambda at: tables.append(pool.submit(_print_table, at, rounds)))
        tables[0].result()


if __name__ == "__main__":
    main()
