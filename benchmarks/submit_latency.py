"""From a REST submission to the job's first instruction, as a ratio to starting `python -c pass` in the same run.

The job is `date +%s.%N`, so its output is the time of its first instruction. The server is an ordinary one, with
durable commits and its token checked. Each request opens a new connection. The two measurements alternate, after
random pauses, so that both meet the same noise and no polling tick could line up with them.
"""

import argparse
import http.client
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from urllib.parse import urlsplit

from trainshed import Client
from trainshed.client.local_server import start_server, stop_server
from trainshed.home import Home, ServerAddress

TARGET_RATIO = 6
JOB = json.dumps({"kind": "training", "command": ["date", "+%s.%N"]})


def time_submission(server: ServerAddress, client: Client) -> float:
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    submitted_at = time.time()
    connection.request("POST", "/api/v1/jobs", JOB, {"Authorization": f"Bearer {server.token}"})
    job_id = json.load(connection.getresponse())["id"]
    connection.close()
    client.jobs.wait(job_id)
    return float(next(client.logs.lines(job_id))) - submitted_at


def time_python() -> float:
    started_at = time.perf_counter()
    subprocess.run([sys.executable, "-c", "pass"], check=True)
    return time.perf_counter() - started_at


def describe(label: str, seconds: list[float]) -> str:
    median_ms, slow_ms = statistics.median(seconds) * 1000, statistics.quantiles(seconds, n=10)[-1] * 1000
    return f"{label:<34}median {median_ms:5.1f} ms   90th percentile {slow_ms:5.1f} ms"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=60)
    runs = parser.parse_args().runs

    submissions, pythons = [], []
    with tempfile.TemporaryDirectory() as folder:
        home = Home(Path(folder))
        server = start_server(home, ["--port=0"])
        try:
            with Client(server.url, server.token) as client:
                for _ in range(runs):
                    time.sleep(random.uniform(0.02, 0.2))
                    submissions.append(time_submission(server, client))
                    time.sleep(random.uniform(0.02, 0.2))
                    pythons.append(time_python())
        finally:
            stop_server(home)

    ratio = statistics.median(submissions) / statistics.median(pythons)
    print(describe("Submission to first instruction", submissions))
    print(describe("python -c pass", pythons))
    print(f"Ratio of the medians over {runs} runs: {ratio:.2f} (target: at most {TARGET_RATIO})")
    return 0 if ratio <= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
