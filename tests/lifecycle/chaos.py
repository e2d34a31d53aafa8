"""Users run jobs of every sort while the server is killed at random. `make chaos` runs the whole; CI a short form.

The seed fixes the jobs, and after how many of them each kill comes. What the server does just then is chance.
"""

import argparse
import itertools
import random
import secrets
import shutil
import socket
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import psutil

from tests.harness import Site, eventually
from tests.lifecycle.chaos_users import GPUS, STORIES, User
from trainshed.backends.local.spawning import is_supervisor
from trainshed.client.local_server import stop_server

_CPUS = 8
_USERS = 12


def run_chaos(folder, seed, job_count, kill_count):
    """Returns what went wrong, and counts of what happened."""
    for name in ("locks", "gates", "ready", "results"):
        (folder / name).mkdir()
    # The port stays ours while the server is down, so the users' requests cannot reach anything else.
    with socket.socket() as reserved:
        site = Site(folder)
        site.env["TRAINSHED_RETRY_BACKOFF"] = "0.2s"
        reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        reserved.bind(("127.0.0.1", 0))
        flags = f"--port={reserved.getsockname()[1]}", f"--cpus={_CPUS}", f"--gpus={GPUS}"
        try:
            site.start(*flags).client.storages.create("results", path=str(folder / "results"), tenants=["default"])
            expected, counts = _play(site, flags, folder, random.Random(seed), job_count, kill_count)
            problems = [*_check_jobs(site, folder, expected, counts), *_check_resources(site, folder)]
            stop_server(site.home)
            problems += [f"a process is left: {process.cmdline()}" for process in _left_over(site, folder, seconds=10)]
            problems += [f"the server logged: {line}" for line in site.home.server_log.read_text().splitlines()]
        finally:
            site.close()
            for process in _left_over(site, folder, seconds=0):
                with suppress(psutil.Error):
                    process.kill()
    return problems, counts


def _play(site, flags, folder, chance, job_count, kill_count):
    stories, endless = [], itertools.cycle(STORIES)
    while sum(jobs for _, jobs in stories) < job_count:
        stories.append(next(endless))
    chance.shuffle(stories)
    expected, counts, give_up, address = {}, Counter(), threading.Event(), site.address

    def tell(number, story, seed):
        user = User(address, folder, random.Random(seed), give_up)
        with closing(user.client):
            story(user, f"{story.__name__}-{number}")
        expected.update(user.expected)

    with ThreadPoolExecutor(_USERS) as pool:
        told = [pool.submit(tell, number, story, chance.random()) for number, (story, _) in enumerate(stories)]
        try:
            # Not among the last, so that every kill finds work under way.
            for place in sorted(chance.sample(range(len(stories) - _USERS // 2), kill_count)):
                eventually(lambda place=place: len([each.result() for each in told if each.done()]) >= place, 900)
                time.sleep(chance.uniform(0, 0.5))
                counts["kills"] += 1
                counts["kills amid work"] += not all(each.done() for each in told)
                site.kill()
                time.sleep(chance.uniform(0, 0.5))
                site.start(*flags)
            for each in told:
                each.result()
        finally:
            give_up.set()
    return expected, counts


def _check_jobs(site, folder, expected, counts):
    ledger = defaultdict(Counter)
    for line in (folder / "ledger").read_text().splitlines():
        name, attempt, rank, what = line.split()
        ledger[name][int(attempt), int(rank), what] += 1
    for name, lines in ledger.items():
        for (attempt, rank, what), times in lines.items():
            if times > 1 or what not in ("started", "failed", "finished"):
                yield f"{name}: rank {rank} of attempt {attempt} {what}, {times} times"

    listed = site.client.jobs.list(limit=1000).items
    kept = sorted((name, each.id) for name, each in expected.items() if each.status != "purged")
    if (found := sorted((job.name, job.id) for job in listed)) != kept:
        yield f"jobs were lost or doubled: {set(found) ^ set(kept)}"
    counts["jobs"] = len(expected)
    for job in listed:
        attempts = site.client.jobs.attempts(job.id).items
        counts.update(f"attempts {attempt.end_reason}" for attempt in attempts)
        if job.name in expected:
            problems = _check_job(job, attempts, expected[job.name], ledger[job.name], folder / "results" / job.name)
            yield from (f"{job.name} ({job.id}): {problem}" for problem in problems)


def _check_job(job, attempts, expected, ledger, results):
    reasons, ranks = [attempt.end_reason for attempt in attempts], range(job.spec["replicas"])
    if job.status != expected.status:
        yield f"is {job.status}, not {expected.status}. {job.message}"
    if expected.faults not in (None, reasons.count("error")):
        yield f"should have had {expected.faults} faults, and had {reasons}"
    if "completed" in reasons[:-1] or max((attempt for attempt, _, _ in ledger), default=0) > len(attempts):
        yield f"ran again after {reasons}"
    for attempt in attempts:
        did = {what: [r for r in ranks if ledger[attempt.number, r, what]] for what in ("failed", "finished")}
        is_true = {
            "completed": did["finished"] == list(ranks),
            "error": did["failed"] and attempt.exit_code == 3,
            "preempted": job.priority != "high",
            "stopped": job.name.startswith("stop"),
            "timeout": sum(each.run_seconds for each in attempts[: attempt.number]) >= 0.5,
        }
        if not is_true.get(attempt.end_reason):
            yield f"attempt {attempt.number} ended as {attempt.end_reason}, but its ranks say {did}. {attempt.message}"
    if job.status == "succeeded" and job.spec["outputs"]:
        uploaded = [path.read_text() for path in results.glob("result-*")]
        if uploaded != [f"{job.name}\n"] * len(ranks):
            yield f"succeeded, but of its outputs there arrived {uploaded}"


def _check_resources(site, folder):
    (node,) = site.client.nodes.list().items
    if node.free != node.total:
        yield f"of {node.total} only {node.free} is free"
    job = site.submit("true", resources={"cpu": _CPUS, "gpu": GPUS})
    if (status := site.client.jobs.wait(job.id, timeout_seconds=60).status) != "succeeded":
        yield f"a job that takes the whole node is {status}"
    known = {job.id for job in site.client.jobs.list(limit=1000).items}

    def litter():
        orphans = [path for path in site.home.jobs.iterdir() if path.name not in known]
        return orphans + list(site.home.jobs.glob("*/attempts/*/cache"))

    with suppress(AssertionError):
        eventually(lambda: not litter(), 20)
    yield from (f"a folder is left: {path}" for path in litter())


def _left_over(site, folder, seconds):
    """Only this run's: its jobs' processes by their variable, and its supervisors by its home."""

    def find():
        found = []
        for process in psutil.process_iter():
            with suppress(psutil.Error, OSError):
                is_ours = process.environ().get("CHAOS_FOLDER") == str(folder)
                found += [process] * (is_ours or is_supervisor(process.cmdline(), site.home.jobs))
        return found

    with suppress(AssertionError):
        eventually(lambda: not find(), seconds)
    return find()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=secrets.randbelow(10**6))
    parser.add_argument("--jobs", type=int, default=200)
    parser.add_argument("--kills", type=int, default=20)
    options = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="trainshed-chaos-"))
    print(f"Seed {options.seed}, in {folder}, which is kept if anything goes wrong.", flush=True)
    problems, counts = run_chaos(folder, options.seed, options.jobs, options.kills)
    print(", ".join(f"{count} {what}" for what, count in sorted(counts.items())))
    if problems:
        sys.exit("\n".join(problems))
    shutil.rmtree(folder)
    print("No job was lost or ran twice, no process is left, and all resources came back.")


if __name__ == "__main__":
    main()
