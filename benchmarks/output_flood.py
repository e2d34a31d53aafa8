"""What a job that prints 0.1 or 1 GiB at full speed does to other jobs, to lists and to the server's memory.

Whatever prints that fast takes processors and the disk from its neighbours. So short jobs and lists are timed in turn
on a quiet machine, beside the same program piped through `cat` into a file, and beside the job. The target is set
against the second. Each case has a new server. Run it as `python -m benchmarks.output_flood`.
"""

import argparse
import os
import re
import signal
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path

from benchmarks.timed_requests import Requests
from benchmarks.verdicts import Table
from tests.harness import Site, python

TARGET_RATIO = 1.25
TARGET_GROWTH_MIB = 32
#: Each size in GiB, with how often it is printed.
SIZES = {0.1: 8, 1: 2}
TEXT, METRICS = "line {} of some ordinary output", "step {} loss=0.123456 lr=0.0003"
#: A line, and whether somebody follows the log.
CASES = {"text": (TEXT, False), "text, followed": (TEXT, True), "lines with metrics": (METRICS, False)}
#: Both programs end with a line of when they began and ended.
FLOOD = """
import itertools, sys, time
block = "".join(sys.argv[1].format(f"#####{n:04}") + "\\n" for n in range(10_000)).encode()
began, left, numbers = time.time(), float(sys.argv[2]) * 2**30, itertools.count(10_000)
while left > 0:
    left -= sys.stdout.buffer.write(block.replace(b"#####", b"%d" % next(numbers)))
print(began, time.time())
"""
LINE_BY_LINE = """
import itertools, sys, time
began, left, numbers = time.time(), float(sys.argv[2]) * 2**30, itertools.count(1)
while left > 0:
    left -= sys.stdout.write(sys.argv[1].format(next(numbers)) + "\\n")
print(began, time.time())
"""
NEIGHBOUR = "began=$EPOCHREALTIME; for ((n = 0; n < 1000; n++)); do echo line $n; done; echo $began $EPOCHREALTIME"


class FloodedSite(Site):
    """`as_job`, `through_cat` and `quiet` each give the times at which their printing began and ended."""

    def as_job(self, command, follower=None):
        job = self.submit(command)
        if follower is not None:
            self.followed = follower.submit(self.follow, job)
        return self.span(job)

    def through_cat(self, command):
        with tempfile.TemporaryFile(dir=self.cwd) as log:
            with subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=log) as cat:
                subprocess.run(command, stdout=cat.stdin, env=os.environ | {"PYTHONUNBUFFERED": "1"}, check=True)
            log.seek(-100, os.SEEK_END)
            return [*map(float, log.read().split()[-2:])]

    def quiet(self, seconds):
        began = time.time()
        time.sleep(seconds)
        return began, time.time()

    def span(self, job):
        assert self.finish(job).status == "succeeded"
        return [*map(float, self.client.logs.preview(job.id, lines=1).lines[0].split())]

    def follow(self, job):
        """The bytes that came. A process of its own reads them, so that this one's timings are not held up."""
        url, header = f"{self.address.url}/api/v1/jobs/{job.id}/logs/stream?follow=true", self.address.token
        program = (
            "import sys, urllib.request as u; headers = {'Authorization': 'Bearer ' + input()}\n"
            "reply = u.build_opener(u.ProxyHandler({})).open(u.Request(sys.argv[1], headers=headers))\n"
            "print(sum(map(len, iter(lambda: reply.read1(2**20), b''))))"
        )
        return int(subprocess.check_output(python(program, url), input=header, text=True))

    def beside(self, printing, *arguments):
        """The seconds that the printing took, and the timings that lay wholly within it, in milliseconds."""
        requests, timings = Requests(self.address.url, self.address.token), []
        with ThreadPoolExecutor() as pool:
            span = pool.submit(printing, *arguments)
            while not span.done():
                submitted = time.time()
                began, ended = self.span(self.submit(["bash", "-c", NEIGHBOUR], env={"LC_ALL": "C"}))
                timings += [("Another job's start", submitted, began), ("Its 1,000 lines", began, ended)]
                asked = time.time()
                timings.append(("A list", asked, asked + requests.time("/api/v1/jobs?limit=5")[0]))
        first, last = span.result()
        return last - first, [
            (what, (end - start) * 1000) for what, start, end in timings if first < start < end < last
        ]

    def memory_mib(self, field):
        return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{self.address.pid}/status").read_text())[1]) / 1024


@contextmanager
def new_site():
    with tempfile.TemporaryDirectory() as folder, closing(FloodedSite(Path(folder))) as site:
        yield site.start("--cpus=2")


def measure(line, is_followed, gibibytes, rounds):
    """Timings by what was timed and by what it ran beside, and the server's memory at rest and at its peak."""
    command, samples = python(FLOOD, line, gibibytes), defaultdict(lambda: defaultdict(list))
    with new_site() as site, ThreadPoolExecutor() as pool:
        site.beside(site.quiet, 0.5)
        site.follow(site.submit(["echo", line.format(1)]))
        at_rest = site.memory_mib("VmRSS")
        for _ in range(rounds):
            for name, *printing in (
                ("quiet", site.quiet, 1.5 / rounds),
                ("cat", site.through_cat, command),
                ("job", site.as_job, command, pool if is_followed else None),
            ):
                seconds, timings = site.beside(*printing)
                for what, value in (*timings, ("printing", seconds)):
                    samples[what][name].append(value)
            assert not is_followed or site.followed.result() > 0.9 * gibibytes * 2**30
            os.sync()
        time.sleep(6 if line == METRICS else 0)  # by when the server has indexed them
        return samples, at_rest, site.memory_mib("VmHWM")


def main() -> int:
    argparse.ArgumentParser(description=__doc__).parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    table, results = Table(title_width=58), {}
    table.heading("Median ms (timings beside the job)", "quiet", "by cat", "by job", "job/quiet", "job/cat")
    for case, (line, is_followed) in CASES.items():
        for size, rounds in SIZES.items():
            samples, *_ = results[case, size] = measure(line, is_followed, size, rounds)
            for what in sorted(samples.keys() - {"printing"}):
                quiet, cat, job = (statistics.median(samples[what][name]) for name in ("quiet", "cat", "job"))
                title = f"{size} GiB of {case}: {what.lower()} ({len(samples[what]['job'])})"
                table.row(title, quiet, cat, job, job / quiet, job / cat, is_met=job <= TARGET_RATIO * cat)

    tenth, whole = SIZES
    table.heading("The server's memory at its peak, MiB", "at rest", f"{tenth} GiB", f"{whole} GiB", "growth")
    for case in CASES:
        (_, _, small), (_, at_rest, big) = results[case, tenth], results[case, whole]
        table.row(case.capitalize(), at_rest, small, big, big - at_rest, is_met=big - at_rest <= TARGET_GROWTH_MIB)

    table.heading("Seconds to print it", f"{tenth} GiB", f"{whole} GiB", "growth", "cat's", "job/cat")
    for case in CASES:
        small, big, small_cat, big_cat = (
            statistics.median(results[case, size][0]["printing"][name]) for name in ("job", "cat") for size in SIZES
        )
        is_met = big / small <= TARGET_RATIO * whole / tenth
        table.row(case.capitalize(), small, big, big / small, big_cat / small_cat, big / big_cat, is_met=is_met)

    table.heading(f"Seconds to print {tenth} GiB, a write for each line", "cat", "job", "job/cat")
    with new_site() as site:
        for case, line in (("Text", TEXT), ("Lines with metrics", METRICS)):
            spans = (way(python(LINE_BY_LINE, line, tenth)) for way in (site.through_cat, site.as_job))
            cat, job = (ended - began for began, ended in spans)
            table.row(case, cat, job, job / cat)
    return table.conclude(
        f"job/cat at most {TARGET_RATIO} for the others; memory grows by at most {TARGET_GROWTH_MIB} MiB; "
        f"ten times as much takes at most {TARGET_RATIO * whole / tenth} times as long"
    )


if __name__ == "__main__":
    sys.exit(main())
