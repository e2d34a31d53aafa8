"""The memory and the processor time of an idle server: its own process, the spawner and the console.

Jobs have run, and Chromium has opened pages of the console and has been closed again. The console's process is still
there. Memory is every resident page of the three processes, counted once: their summed PSS, as it would be on a
machine that ran nothing else. The kernel's own PSS is lower, since this benchmark shares Python's libraries with them.
"""

import array
import mmap
import shutil
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.console_scale import CHART, LINE, ROW, time_page
from benchmarks.peers.result import Result
from tests.console.fixtures import CHROMIUM_FLAGS, Console
from tests.harness import Site

MIB = 2**20
JOBS = 5
COMMAND = """for step in $(seq 200); do echo "{\\"step\\": $step, \\"loss\\": 0.$step}" >> $TRAINSHED_METRICS_FILE
echo "Reading shard $step"; done"""
PAGES = {
    "/": "document.querySelector('.figure')",
    "/training": ROW,
    "/jobs/{job}": ROW,
    "/jobs/{job}?tab=metrics": CHART,
    "/jobs/{job}?tab=logs": LINE,
}
#: The console keeps a page for 15 seconds after its browser has left, in case it comes back.
SETTLING_SECONDS, IDLE_SECONDS = 20, 30
_PRESENT, _OF_A_FILE = 1 << 63, 1 << 61


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        use(site.start())
        time.sleep(SETTLING_SECONDS)
        server = psutil.Process(site.address.pid)
        processes = [server, *server.children(recursive=True)]
        began, used_before = time.monotonic(), cpu_seconds(processes)
        time.sleep(IDLE_SECONDS)
        cpu_percent = 100 * (cpu_seconds(processes) - used_before) / (time.monotonic() - began)
        assert any("trainshed.console.program" in process.cmdline() for process in processes)
        memory_mib = resident_bytes(processes) / MIB
        sizes = [process.memory_full_info() for process in processes]
        pss, rss = sum(size.pss for size in sizes) / MIB, sum(size.rss for size in sizes) / MIB
    ours = (
        f"{memory_mib:.0f} MiB in {len(processes)} processes (their PSS adds up to {pss:.0f}, their RSS to {rss:.0f})"
    )
    yield Result("Idle server, console included: MiB", ours, "", memory_mib, at_most=150)
    yield Result("Idle server, console included: % of a core", f"{cpu_percent:.2f}%", "", cpu_percent, at_most=1)


def use(site: Site) -> None:
    jobs = [site.run(COMMAND) for _ in range(JOBS)]
    assert all(job.status == "succeeded" for job in jobs)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)
        with closing(browser), closing(Console(browser)) as console:
            page = console.open(site, "/")
            for address, condition in PAGES.items():
                time_page(page, address.format(job=jobs[0].id), condition)


def cpu_seconds(processes: list[psutil.Process]) -> float:
    """With that of any children that have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def resident_bytes(processes: list[psutil.Process]) -> int:
    pages: set[object] = set()
    for process in processes:
        with open(f"/proc/{process.pid}/pagemap", "rb", buffering=0) as pagemap:
            for mapping in Path(f"/proc/{process.pid}/maps").read_text().splitlines():
                addresses, _, offset, device, inode, *_ = mapping.split()
                start, end = (int(address, 16) // mmap.PAGESIZE for address in addresses.split("-"))
                pagemap.seek(start * 8)
                for index, entry in enumerate(array.array("Q", pagemap.read((end - start) * 8))):
                    if entry & _PRESENT:
                        in_file = device, inode, int(offset, 16) // mmap.PAGESIZE + index
                        pages.add(in_file if entry & _OF_A_FILE else (process.pid, start + index))
    return len(pages) * mmap.PAGESIZE
