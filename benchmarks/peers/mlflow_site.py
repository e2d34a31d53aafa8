"""A real MLflow server on loopback: one worker, SQLite, and nothing that calls out.

MLflow lives in an environment of its own under the user's cache, which is built on first use.
"""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

from benchmarks.peers.rest import call
from trainshed.engine.builder import build
from trainshed.engine.recipe import PIP_INSTALL, Recipe, Step, Way

VERSION = "3.18.2"
#: The most that `log_batch` takes.
BATCH = 1000

_SETTINGS = {
    "MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false",
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "DO_NOT_TRACK": "1",
    "MLFLOW_MODEL_CATALOG_URI": "",  # its default is a remote address
    "no_proxy": "127.0.0.1",
}
_API = "/api/2.0/mlflow"
_START_SECONDS = 120
_LIST_BY_CLIENT = """
import sys, time, mlflow
client = mlflow.MlflowClient(sys.argv[1])
for _ in range(int(sys.argv[4])):
    began = time.perf_counter()
    runs = client.search_runs([sys.argv[2]], max_results=int(sys.argv[3]))
    print(time.perf_counter() - began)
    assert len(runs) == int(sys.argv[3])
"""


def _environment() -> Path:
    install = Step(f"installing MLflow {VERSION}", (Way(((*PIP_INSTALL, "--compile", f"mlflow=={VERSION}"),)),))
    recipe = Recipe(f"{VERSION}-py{sys.version_info.major}.{sys.version_info.minor}", (install,))
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "trainshed-tests", "mlflow")
    return build(root, recipe, lambda line: print(line.replace("he engine", "he peer", 1), file=sys.stderr)).parent


class MlflowSite:
    """Its methods are those of `TrainshedSite`."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._bin = folder, _environment()
        own = {name: value for name, value in os.environ.items() if not name.startswith(("MLFLOW_", "OTEL_"))}
        self._env = own | _SETTINGS | {"HOME": str(folder)}
        self._server: subprocess.Popen[bytes] | None = None
        self._url = self._run = self._experiment = ""

    def start(self) -> None:
        self._folder.mkdir()
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        self._url, log_file = f"http://127.0.0.1:{port}", self._folder / "server.log"
        flags = ["--host=127.0.0.1", f"--port={port}", "--workers=1", "--backend-store-uri=sqlite:///mlflow.db"]
        with open(log_file, "wb") as log:
            self._server = subprocess.Popen(
                [self._bin / "mlflow", "server", *flags],
                cwd=self._folder,
                env=self._env,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        give_up_at = time.monotonic() + _START_SECONDS
        while self._server.poll() is None and time.monotonic() < give_up_at:
            with contextlib.suppress(ConnectionError):
                self._new_run("0")
                return
            time.sleep(0.02)
        raise RuntimeError(f"MLflow did not start:\n{log_file.read_text()[-3000:]}")

    def stop(self) -> None:
        if self._server is not None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self._server.pid, signal.SIGKILL)  # its worker too. Nothing that it holds is kept
            self._server.wait()
            self._server = None

    def take_in(self, losses: list[float]) -> float:
        self._run, began = self._new_run("0"), time.perf_counter()
        for first in range(0, len(losses), BATCH):
            now, batch = int(time.time() * 1000), enumerate(losses[first : first + BATCH], first)
            points = [{"key": "loss", "value": loss, "step": step, "timestamp": now} for step, loss in batch]
            self._call("/runs/log-batch", {"run_id": self._run, "metrics": points})
        (latest,) = self._call(f"/runs/get?run_id={self._run}")["run"]["data"]["metrics"]
        assert latest["step"] == len(losses) - 1
        return time.perf_counter() - began

    def read_whole(self) -> list[float]:
        points = self._call(f"/metrics/get-history?run_id={self._run}&metric_key=loss")["metrics"]
        return [point["value"] for point in points]

    def read_thinned(self, max_points: int) -> list[float]:
        query = f"run_ids={self._run}&metric_key=loss&max_results={max_points}"
        points = call(self._url, f"/ajax-api/2.0/mlflow/metrics/get-history-bulk-interval?{query}")["metrics"]
        return [point["value"] for point in points]

    def add_jobs(self, count: int) -> None:
        """Bare runs, with no parameters and no metrics, which are the quickest to list."""
        self._experiment = self._call("/experiments/create", {"name": "listed"})["experiment_id"]
        for _ in range(count):
            self._new_run(self._experiment)

    def list_jobs(self, count: int) -> list[Any]:
        return self._call("/runs/search", {"experiment_ids": [self._experiment], "max_results": count})["runs"]

    def time_client(self, count: int, rounds: int) -> list[float]:
        arguments = self._url, self._experiment, str(count), str(rounds)
        return [*map(float, self._output(self._bin / "python", "-c", _LIST_BY_CLIENT, *arguments).split())]

    def run_command(self) -> None:
        assert "Usage: mlflow" in self._output(self._bin / "mlflow", "--help")

    def _new_run(self, experiment: str) -> str:
        body = {"experiment_id": experiment, "start_time": int(time.time() * 1000)}
        return self._call("/runs/create", body)["run"]["info"]["run_id"]

    def _call(self, path: str, body: Any = None) -> Any:
        return call(self._url, _API + path, body)

    def _output(self, *command: str | Path) -> str:
        return subprocess.check_output(command, cwd=self._folder, env=self._env, text=True)
