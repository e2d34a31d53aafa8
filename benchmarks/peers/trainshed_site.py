"""Trainshed's side of the comparison with MLflow: an ordinary server, with durable commits and its token checked."""

import os
import random
import subprocess
import sys
import time
from array import array
from pathlib import Path
from typing import Any

from benchmarks.peers.mlflow_site import BATCH
from benchmarks.peers.rest import call
from trainshed import Client
from trainshed.client.local_server import start_server, stop_server
from trainshed.home import Home

_EMPTY_JOB = {"kind": "training", "command": ["true"]}
_POLL_SECONDS = 0.02
_INTAKE_SECONDS = 60
# The pause keeps the first point from lining up with the supervisor's tick. The job then runs on, so that its end
# hurries nothing.
_REPORTER = """
import array, json, os, sys, time
with open(sys.argv[1], "rb") as file:
    losses = array.array("d", file.read())
batch = int(sys.argv[2])
time.sleep(float(sys.argv[3]))
began = time.time()
for first in range(0, len(losses), batch):
    with open(os.environ["TRAINSHED_METRICS_FILE"], "a") as file:
        for step, loss in enumerate(losses[first : first + batch], first):
            file.write(json.dumps({"step": step, "loss": loss}) + "\\n")
print(began, flush=True)
time.sleep(60)
"""


class TrainshedSite:
    def __init__(self, folder: Path) -> None:
        self._folder, self._home = folder, Home(folder / "home")
        self._url = self._token = self._job = ""

    def start(self) -> None:
        """From an empty folder until a job has been accepted."""
        address = start_server(self._home, ["--port=0"])
        self._url, self._token = address.url, address.token
        self._call("/jobs", _EMPTY_JOB)

    def stop(self) -> None:
        if self._url and self._home.find_server() is not None:
            for job in self._call("/jobs?limit=1000&status=queued&status=starting&status=running")["items"]:
                self._call(f"/jobs/{job['id']}/stop?force=true", {})
            self._wait_for_jobs()
        stop_server(self._home)

    def take_in(self, losses: list[float]) -> float:
        """Seconds from a running job's first point until the API gives its last."""
        (source := self._folder / "losses").write_bytes(array("d", losses))
        command = [sys.executable, "-c", _REPORTER, str(source), str(BATCH), str(random.uniform(0.5, 1))]
        self._job = self._call("/jobs", {"kind": "training", "command": command})["id"]
        give_up_at, series = time.monotonic() + _INTAKE_SECONDS, []
        while not series or series[0]["steps"][-1] != len(losses) - 1:
            assert time.monotonic() < give_up_at, "the last point never came"
            time.sleep(_POLL_SECONDS)
            series = self._call(f"/jobs/{self._job}/metrics?max_points=2")["series"]
        seen_at = time.time()
        assert series[0]["count"] == len(losses)
        with Client(self._url, self._token) as client:
            while not (lines := list(client.logs.lines(self._job))):
                time.sleep(_POLL_SECONDS)
            client.jobs.stop(self._job, force=True)
            client.jobs.wait(self._job)
        return seen_at - float(lines[0])

    def read_whole(self) -> list[float]:
        return self._call(f"/jobs/{self._job}/metrics?name=loss")["series"][0]["values"]

    def read_thinned(self, max_points: int) -> list[float]:
        return self._call(f"/jobs/{self._job}/metrics?name=loss&max_points={max_points}")["series"][0]["values"]

    def add_jobs(self, count: int) -> None:
        """Real ones, which run to their end."""
        for _ in range(count):
            self._call("/jobs", _EMPTY_JOB)
        self._wait_for_jobs()

    def list_jobs(self, count: int) -> list[Any]:
        return self._call(f"/jobs?limit={count}")["items"]

    def time_client(self, count: int, rounds: int) -> list[float]:
        """The same list through the product's Python client."""
        seconds = []
        with Client(self._url, self._token) as client:
            for _ in range(rounds):
                began = time.perf_counter()
                jobs = client.jobs.list(limit=count).items
                seconds.append(time.perf_counter() - began)
                assert len(jobs) == count
        return seconds

    def run_command(self) -> None:
        own = {name: value for name, value in os.environ.items() if not name.startswith("TRAINSHED_")}
        command = [Path(sys.executable).with_name("trainshed"), "job", "list"]
        ran = subprocess.run(command, env=own | {"TRAINSHED_HOME": str(self._home.path)}, capture_output=True)
        assert ran.returncode == 0 and b"succeeded" in ran.stdout, ran.stderr

    def _wait_for_jobs(self) -> None:
        while self._call("/jobs?limit=1&status=queued&status=starting&status=running&status=stopping")["items"]:
            time.sleep(0.2)

    def _call(self, path: str, body: Any = None) -> Any:
        return call(self._url, f"/api/v1{path}", body, self._token)
