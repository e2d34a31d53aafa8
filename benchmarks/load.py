"""Lists and submissions on a server under load, beside one with a tenth of it and one that is as good as empty.

The three run side by side and are asked in turn. Running jobs and followers are real; finished and waiting jobs are
copies of real ones' rows. The empty server holds only what fills a page, so a list has the same number of rows on
each, and one running job, so a submitted job waits on each. Run it as `python -m benchmarks.load`.
"""

import argparse
import random
import signal
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

import psutil

from benchmarks.load_site import LoadedSite, Size
from benchmarks.timed_requests import Requests
from benchmarks.verdicts import Table

TARGET_RATIO = 2
SIZES = {
    "empty": Size(finished=200, waiting=100, running=1, followers=0, owners=1),
    "tenth": Size(finished=10_000, waiting=1000, running=10, followers=5),
    "full": Size(finished=100_000, waiting=10_000, running=100, followers=50),
}
JOBS = "/api/v1/jobs"
JOB = {"kind": "training", "command": "true", "queue": "vision", "resources": {"gpu": 1}}
#: Who asks, for what, and the rows that come.
READS = {
    "List: the first page": ("member", JOBS, 100),
    "List: of all tenants": ("admin", JOBS, 100),
    "List: succeeded": ("member", f"{JOBS}?status=succeeded", 100),
    "List: waiting or running": ("admin", f"{JOBS}?status=queued&status=starting&status=running", 100),
    "List: running, one row": ("admin", f"{JOBS}?status=running&limit=1", 1),
    "List: by owner": ("member", f"{JOBS}?search=member-0", 100),
    "List: by a common name": ("member", f"{JOBS}?search=sweep", 100),
    "List: by the oldest's name": ("member", f"{JOBS}?search=needle", 1),
    "List: by a kind that none has": ("admin", f"{JOBS}?kind=finetune", 0),
    "List: a page half-way down": ("admin", f"{JOBS}?cursor={{site.half_way}}", 100),
    "One job": ("member", f"{JOBS}/{{site.oldest.id}}", None),
}
#: These go through all jobs, or all waiting ones.
SURVEYS = {
    "Counts by status": ("admin", f"{JOBS}/counts", None),
    "/metrics": ("admin", "/metrics", None),
    "Why a job waits": ("admin", f"{JOBS}/{{site.waiting_job.id}}/explanation", None),
}
BURST = 40


class Comparison:
    def __init__(self, sites):
        self.sites, self.table = sites, Table(title_width=42)
        self._callers = {
            site: {
                "admin": Requests(site.address.url, site.address.token),
                "member": Requests(site.address.url, site.member.token),
            }
            for site in sites
        }

    def in_turn(self, rounds, measure):
        """For each server, what `measure` gave."""
        results = {site: [] for site in self.sites}
        for _ in range(rounds):
            for site in random.sample(self.sites, len(self.sites)):
                time.sleep(random.uniform(0.002, 0.02))
                results[site].append(measure(site))
        return list(results.values())

    def read(self, site, who, path, rows):
        seconds, answer = self._callers[site][who].time(path.format(site=site))
        assert rows is None or len(answer["items"]) == rows, path
        return seconds

    def submit(self, site, number):
        """The mean seconds of so many in a row. The jobs are then stopped, so that the queue keeps its length."""
        requests = self._callers[site]["member"]
        made = [requests.time(JOBS, JOB) for _ in range(number)]
        for _, job in made:
            assert requests.time(f"{JOBS}/{job['id']}/stop", {})[1]["attempt"] == 0
        time.sleep(0.1)  # or the next measurement would meet the passes that the stops set off
        return statistics.mean(seconds for seconds, _ in made)

    def show_ratio(self, title, samples):
        empty, tenth, full = (statistics.median(each) * 1000 for each in samples)
        mean_ratio = statistics.mean(samples[-1]) / statistics.mean(samples[0])
        self.table.row(title, empty, tenth, full, full / empty, mean_ratio, is_met=full <= TARGET_RATIO * empty)

    def show_growth(self, title, figures):
        empty, tenth, full = figures
        self.table.row(title, empty, tenth, full, full / tenth, is_met=full <= 10 * tenth)

    def cpu_percent(self, seconds):
        servers = [psutil.Process(site.address.pid) for site in self.sites]
        for server in servers:
            server.cpu_percent()
        time.sleep(seconds)
        return [server.cpu_percent() for server in servers]


def compare(sites, rounds):
    restarts = [site.restart() * 1000 for site in sites]
    for site in sites:
        site.follow()
    for site in sites:
        site.check()
    trial, few = Comparison(sites), max(rounds // 10, 1)
    first_searches = [trial.read(site, *READS["List: by owner"]) * 1000 for site in sites]

    trial.table.heading("Median ms", *SIZES, "full/empty", "of means")
    for title, case in READS.items():
        trial.show_ratio(title, trial.in_turn(rounds, lambda site, case=case: trial.read(site, *case)))
    trial.show_ratio("Submission", trial.in_turn(rounds, lambda site: trial.submit(site, 1)))
    trial.show_ratio(f"Submission, {BURST} back to back", trial.in_turn(few, lambda site: trial.submit(site, BURST)))

    trial.table.heading("Growth", *SIZES, "full/tenth")
    trial.show_growth("Server's CPU with no request, % of a core", trial.cpu_percent(2 * few))
    for title, case in SURVEYS.items():
        samples = trial.in_turn(few, lambda site, case=case: trial.read(site, *case) * 1000)
        trial.show_growth(f"{title}, ms", map(statistics.median, samples))
    trial.show_growth("The first search after a start, ms", first_searches)
    handovers = (statistics.median(site.handovers(4 * few)) * 1000 for site in sites)
    trial.show_growth("From a job's end to the next's start, ms", handovers)
    trial.show_growth("From a restart to a new job's start, ms", restarts)
    memory = (psutil.Process(site.address.pid).memory_info().rss / 2**20 for site in sites)
    trial.show_growth("Server's memory after all this, MiB", memory)
    for site in sites:
        site.check()
    return trial.table.conclude(f"full/empty at most {TARGET_RATIO}; full/tenth at most 10")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=50)
    rounds = parser.parse_args().rounds
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        sites = [stack.enter_context(closing(LoadedSite(folder / name, size))) for name, size in SIZES.items()]
        for site in sites:
            site.fill()
        return compare(sites, rounds)


if __name__ == "__main__":
    sys.exit(main())
