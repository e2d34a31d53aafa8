"""How much recording slows a job that prints 100 MB, against the same command piped through `cat` into a file.

Another size, in MB, can be given as the argument.
"""

import os
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

from trainshed import Client
from trainshed.client.local_server import stop_server
from trainshed.home import Home

ROUNDS = 3
LINES = {"other text": "line {} of some ordinary output", "metrics": "step {} loss=0.123456 lr=0.0003"}
PROGRAM = """
import sys, time
began, size, number = time.monotonic(), 0, 0
while size < float(sys.argv[2]) * 1e6:
    number += 1
    size += sys.stdout.write(sys.argv[1].format(number) + "\\n")
print(time.monotonic() - began)
"""


def main(megabytes: str = "100") -> None:
    with tempfile.TemporaryDirectory() as folder, Client(home=Path(folder, "home")) as client:
        try:
            for kind, line in LINES.items():
                command, plain, recorded, after = [sys.executable, "-c", PROGRAM, line, megabytes], [], [], []
                for _ in range(ROUNDS):
                    plain.append(through_cat(command, Path(folder, "log")))
                    job = client.jobs.wait(client.jobs.create({"kind": "training", "command": command}).id)
                    recorded.append(float(client.logs.preview(job.id, lines=1).lines[0]))
                    after.append(client.jobs.events(job.id).items[-1].time.timestamp() - job.started_at.timestamp())
                base, ours, whole = map(statistics.median, (plain, recorded, after))
                print(f"{kind}: {ours:.1f}s against {base:.1f}s, {ours / base:.2f} times; ended after {whole:.1f}s")
        finally:
            stop_server(Home(Path(folder, "home")))


def through_cat(command: list[str], log: Path) -> float:
    with open(log, "wb") as file, subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=file) as cat:
        subprocess.run(command, stdout=cat.stdin, env=os.environ | {"PYTHONUNBUFFERED": "1"}, check=True)
    return float(log.read_bytes().split()[-1])


if __name__ == "__main__":
    main(*sys.argv[1:])
