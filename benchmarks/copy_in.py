"""Copying 1 GiB from MinIO into a job's folder, as a ratio to obstore alone in the same run.

Trainshed's time is all that a user waits: from submitting the job to its first instruction, with a cache that does not
have the objects and is filled while the job runs. obstore alone lists the prefix and writes each object to a file,
both as streams and as parallel ranges, and the faster way counts. The measurements alternate. CPU time, MinIO's
included, is shown too, since other work on the machine disturbs it less. Run it from the project's root:

    python -m benchmarks.copy_in
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import median

import psutil
from obstore.store import S3Store

from tests.minio import INSTALLED, Bucket, running_minio
from trainshed import Client
from trainshed.client.local_server import start_server, stop_server
from trainshed.home import Home

MIB, TOTAL_BYTES = 2**20, 2**30
TARGET_RATIO = 1.5
MAX_GROWTH_BYTES = TOTAL_BYTES // 4
THREADS, RANGE_BYTES = 8, 8 * MIB


def as_streams(store: S3Store, prefix: str, folder: Path) -> None:
    def fetch(key: str) -> None:
        with open(folder / Path(key).name, "wb") as file:
            file.writelines(store.get(key).stream())

    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(fetch, [meta["path"] for page in store.list(prefix) for meta in page]))


def as_ranges(store: S3Store, prefix: str, folder: Path) -> None:
    def fetch(part: tuple[str, int]) -> None:
        key, start = part
        file = os.open(folder / Path(key).name, os.O_WRONLY | os.O_CREAT)
        os.pwrite(file, store.get_range(key, start=start, length=RANGE_BYTES), start)
        os.close(file)

    objects = [meta for page in store.list(prefix) for meta in page]
    with ThreadPoolExecutor(THREADS) as pool:
        list(pool.map(fetch, [(o["path"], start) for o in objects for start in range(0, o["size"], RANGE_BYTES)]))


def settle() -> None:
    """A virtual machine may hand free memory back to its host, and whoever touches it next waits for seconds."""
    os.sync()
    subprocess.run([sys.executable, "-c", f"bytearray(b'1') * {2 * TOTAL_BYTES}"], check=True)


def time_obstore(way: Callable[[S3Store, str, Path], None], bucket: Bucket, prefix: str, root: Path) -> float:
    with tempfile.TemporaryDirectory(dir=root) as folder:
        settle()
        started_at = time.perf_counter()
        way(bucket.store, prefix, Path(folder))
        seconds = time.perf_counter() - started_at
        assert sum(path.stat().st_size for path in Path(folder).iterdir()) == TOTAL_BYTES
    return seconds


def time_job(client: Client, home: Home, address: str) -> float:
    settle()
    submitted_at = time.time()
    script = "date +%s.%N; du -bc $data/* | tail -1 | cut -f1"
    job = client.jobs.wait(client.jobs.create({"kind": "training", "command": script, "inputs": {"data": address}}).id)
    started_at, size = client.logs.lines(job.id)
    while list((home.jobs / job.id).glob("attempts/*/cache")):  # its removal must not slow the next measurement
        time.sleep(0.05)
    assert int(size) == TOTAL_BYTES == sum(path.stat().st_size for path in (home.input_cache / "files").iterdir())
    return float(started_at) - submitted_at


def memory_bytes(pid: int, name: str) -> int:
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(name))
    return int(line.split()[1]) * 1024


def compare(client: Client, home: Home, server_pid: int, bucket: Bucket, objects: int, rounds: int) -> float:
    prefix, block = f"{objects}-objects", os.urandom(MIB)
    for number in range(objects):
        bucket.store.put(f"{prefix}/{number}", (block for _ in range(TOTAL_BYTES // MIB // objects)))
    address = f"s3://{bucket.name}/{prefix}"
    ways: dict[str, Callable[[], float]] = {
        "obstore, streams": lambda: time_obstore(as_streams, bucket, prefix, home.path),
        "obstore, ranges": lambda: time_obstore(as_ranges, bucket, prefix, home.path),
        "Trainshed": lambda: time_job(client, home, address),
        "Trainshed, cached": lambda: time_job(client, home, address),
    }
    processes = [psutil.Process(), psutil.Process(server_pid), psutil.Process(bucket.minio.pid)]
    wall: dict[str, list[float]] = {label: [] for label in ways}
    cpu: dict[str, list[float]] = {label: [] for label in ways}
    for _ in range(rounds):
        shutil.rmtree(home.input_cache / "files", ignore_errors=True)
        for label, measure in ways.items():
            before = cpu_seconds(processes)
            wall[label].append(measure())
            cpu[label].append(cpu_seconds(processes) - before)
    print(f"1 GiB in {objects} object{'s' * (objects > 1)}")
    for label, seconds in wall.items():
        spread = f"({min(seconds):.2f} to {max(seconds):.2f})"
        print(f"  {label:<18} {median(seconds):5.2f} s {spread:<16} {median(cpu[label]):5.2f} CPU s")
    print(f"  Ratio {ratio(wall):.2f}, and {ratio(cpu):.2f} in CPU time; the target is {TARGET_RATIO}", flush=True)
    return ratio(wall)


def cpu_seconds(processes: list[psutil.Process]) -> float:
    return sum(times.user + times.system for times in map(psutil.Process.cpu_times, processes))


def ratio(seconds: dict[str, list[float]]) -> float:
    return median(seconds["Trainshed"]) / min(median(seconds["obstore, streams"]), median(seconds["obstore, ranges"]))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=7)
    rounds = parser.parse_args().rounds
    if (executable := INSTALLED if INSTALLED.exists() else shutil.which("minio")) is None:
        sys.exit("MinIO is missing. Put minio on the PATH, or let .ci/run install it.")
    with tempfile.TemporaryDirectory() as root, running_minio(executable, Path(root)) as minio:
        home, bucket = Home(Path(root, "home")), minio.bucket()
        server = start_server(home)
        try:
            with Client(home=home.path) as client:
                client.storages.create("bench", tenants=["default"], **bucket.settings)
                idle_bytes = memory_bytes(server.pid, "VmRSS")
                ratios = [compare(client, home, server.pid, bucket, objects, rounds) for objects in (1, 256)]
                growth_bytes = memory_bytes(server.pid, "VmHWM") - idle_bytes
        finally:
            stop_server(home)
    print(f"The server's memory peaked {growth_bytes // MIB} MiB above its {idle_bytes // MIB} MiB at rest")
    return 0 if max(ratios) <= TARGET_RATIO and growth_bytes <= MAX_GROWTH_BYTES else 1


if __name__ == "__main__":
    sys.exit(main())
