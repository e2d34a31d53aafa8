"""How much longer the console's pages take on a large installation than on a small one, in Chromium.

Two servers run side by side. On each, a real job writes the points, the log and a checkpoint, and the other jobs are
copies of real jobs' rows. A page is timed from the start of navigation until it is connected and shows its data. The
two sides alternate. Run it as `python -m benchmarks.console_scale`.
"""

import argparse
import shutil
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import ExitStack, closing
from pathlib import Path

from playwright.sync_api import sync_playwright

from tests.console.fixtures import CHROMIUM_FLAGS, Console
from tests.harness import Site, python

TARGET_RATIO = 2
#: Jobs, points of one series, and bytes of log.
SIZES = {"small": (30, 1000, 2**17), "big": (10_000, 1_000_000, 2**30)}
WRITER = """
import os, pathlib, random, sys, time, zipfile
points, log_bytes = int(sys.argv[1]), int(sys.argv[2])
with open(os.environ["TRAINSHED_METRICS_FILE"], "a") as file:
    for step in range(1, points + 1):
        file.write('{"step": %d, "loss": %.5f}\\n' % (step, 1 - step / points + random.random() / 10))
with zipfile.ZipFile(os.environ["TRAINSHED_OUTPUT_DIR"] + f"/model_{points}.pt", "w") as file:
    file.writestr("data.pkl", b"x")
block = (b"Reading the next shard of the corpus, which has nothing to remark on ".ljust(127, b".") + b"\\n") * 1024
for _ in range(log_bytes // len(block)):
    sys.stdout.buffer.write(block)
sys.stdout.flush()
time.sleep(3)
"""

ROW = "document.querySelector('tbody tr')"
CHART = "document.querySelector('.chart')?.chart?.getOption()?.series?.[0]?.data.length"
LINE = "document.querySelector('.log-lines > div')"
PAGES = {
    "Dashboard": ("/", "document.querySelectorAll('tbody').length == 2 && document.querySelector('.figure')"),
    "Training jobs": ("/training", ROW),
    "Search for the oldest job": ("/training?q=subject", ROW),
    "An empty list": ("/finetuning", "document.querySelector('.empty')"),
    "Project": ("/projects/default", ROW),
    "Comparison": ("/compare?jobs={job},{other}", f"{CHART} && {ROW}"),
    "Overview": ("/jobs/{job}", ROW),
    "Metrics": ("/jobs/{job}?tab=metrics", CHART),
    "Metrics, zoomed": ("/jobs/{job}?tab=metrics&from=100&to=500", CHART),
    "End of the log": ("/jobs/{job}?tab=logs", LINE),
    "Beginning of the log": ("/jobs/{job}?tab=logs&line=1", LINE),
    "Events": ("/jobs/{job}?tab=events", ROW),
    "Resources": ("/jobs/{job}?tab=resources", CHART),
    "Checkpoints": ("/jobs/{job}?tab=checkpoints", ROW),
    "Output files": ("/jobs/{job}?tab=output-files", ROW),
}


def fill(site: Site, jobs: int, points: int, log_bytes: int) -> dict[str, str]:
    job = site.client.jobs.wait(site.submit(python(WRITER, points, log_bytes), name="subject").id)
    other, failed = site.run("echo step 1 loss=1", name="other"), site.run("false", name="failed")
    assert (job.status, job.progress.step) == ("succeeded", points)
    time.sleep(15)  # nothing has asked for the points, and the server parses them by itself
    assert site.client.logs.preview(job.id).total_lines == log_bytes // 128
    with closing(sqlite3.connect(site.home.database_file, timeout=60)) as database, database:
        database.row_factory = sqlite3.Row
        for serial in range(4, jobs + 1):
            row = database.execute(
                "SELECT * FROM jobs WHERE id = ?", [(other if serial % 10 else failed).id]
            ).fetchone()
            attempt = database.execute("SELECT * FROM attempts WHERE job_serial = ?", [row["serial"]]).fetchone()
            own = {"serial": serial, "id": f"copy{serial}", "name": f"run-{serial}", "request_key": None}
            for table, copy in (("jobs", dict(row) | own), ("attempts", dict(attempt) | {"job_serial": serial})):
                database.execute(f"INSERT INTO {table} VALUES ({', '.join('?' * len(copy))})", [*copy.values()])
    assert sum(site.client.jobs.counts().values()) == jobs
    return {"job": job.id, "other": other.id}


def time_page(page, address: str, condition: str) -> float:
    began = time.perf_counter()
    page.goto(address, wait_until="commit")
    page.wait_for_function(f"() => Boolean(window.did_handshake && {condition})", polling=10)
    return time.perf_counter() - began


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5)
    rounds, ratios = parser.parse_args().rounds, []
    with ExitStack() as stack:
        folder, sides = Path(stack.enter_context(tempfile.TemporaryDirectory())), {}
        chromium = stack.enter_context(sync_playwright()).chromium
        console = Console(chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS))
        for name, sizes in SIZES.items():
            site = stack.enter_context(closing(Site(folder / name))).start()
            ids, page = fill(site, *sizes), console.open(site)
            sides[name] = page, ids
            time_page(page, f"/jobs/{ids['other']}?tab=metrics", CHART)  # the browser now has every script
            page.goto("about:blank")
        stack.callback(console.close)
        print(f"{'Median seconds':<28}{'small':>7}{'big':>7}{'ratio':>7}{'big, first':>12}")
        for title, (address, condition) in PAGES.items():
            seconds = {name: [] for name in sides}
            for _ in range(rounds):
                for name, (page, ids) in sides.items():
                    seconds[name].append(time_page(page, address.format(**ids), condition))
                    page.goto("about:blank")
            small, big = (statistics.median(seconds[name]) for name in SIZES)
            ratios.append(big / small)
            print(f"{title:<28}{small:7.2f}{big:7.2f}{ratios[-1]:7.2f}{seconds['big'][0]:12.2f}", flush=True)
        page, ids = sides["big"]
        shutil.rmtree(site.home.jobs / ids["job"] / "point-indexes")
        address, condition = PAGES["Metrics"]
        print(f"Metrics, once, with no index: {time_page(page, address.format(**ids), condition):.2f} s")
        assert site.client.jobs.metrics(ids["job"], max_points=2).series[0].count == SIZES["big"][1]
    print(f"The worst ratio is {max(ratios):.2f} (target: at most {TARGET_RATIO})")
    return 0 if max(ratios) <= TARGET_RATIO else 1


if __name__ == "__main__":
    sys.exit(main())
