"""The memory and the processor time of an idle server, with its default settings.

Jobs have run, and Chromium has opened pages of the console and has been closed again. The server, the spawner and the
console are measured while the console's process is still there, and again when it has ended by itself. Memory is every
resident page, counted once: the summed PSS on a machine that runs nothing else. The kernel's own PSS is lower, since
this benchmark shares Python's libraries with them. For comparison, three processes only import the same libraries.
"""

import array
import mmap
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from benchmarks.console_scale import CHART, LINE, ROW, time_page
from benchmarks.peers.result import Result
from tests.console.fixtures import CHROMIUM_FLAGS, Console
from tests.harness import Site, eventually
from trainshed.settings import Settings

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
#: The large ones of the server, the spawner and the console.
LIBRARIES = (
    "typer, uvicorn, fastapi, sqlalchemy.orm, sqlite3, httpx, psutil, prometheus_client",
    "json, socket, subprocess",
    "uvicorn, nicegui, httpx, cryptography.fernet",
)
_IMPORTER = """from trainshed.memory import prepare_to_load, settle_in
prepare_to_load("aiohttp", "requests", "websocket")
import os, {names}
settle_in()
print(flush=True)
os.read(0, 1)"""
_PRESENT, _OF_A_FILE = 1 << 63, 1 << 61


def measure() -> Iterator[Result]:
    with tempfile.TemporaryDirectory() as folder, closing(Site(Path(folder))) as site:
        use(site.start())
        time.sleep(SETTLING_SECONDS)
        server = psutil.Process(site.address.pid)
        processes = [server, *server.children(recursive=True)]
        (console,) = (process for process in processes if "trainshed.console.program" in process.cmdline())
        began, used_before = time.monotonic(), cpu_seconds(processes)
        time.sleep(IDLE_SECONDS)
        cpu_percent = 100 * (cpu_seconds(processes) - used_before) / (time.monotonic() - began)
        work, ours = "Idle server, while the console's process is there", f"{cpu_percent:.2f}%"
        yield Result(f"{work}: % of a core", ours, "", cpu_percent, at_most=1)
        yield memory_row(work, processes, f"Their libraries alone: {libraries_bytes() / MIB:.0f} MiB")

        patience_seconds = Settings().console_idle_timeout.total_seconds()
        eventually(lambda: not console.is_running(), patience_seconds)
        work = f"Idle server, once that has ended, {patience_seconds:g} s after the last page"
        yield memory_row(work, [server, *server.children(recursive=True)])


def memory_row(work: str, processes: list[psutil.Process], compared: str = "") -> Result:
    total = resident_bytes(processes) / MIB
    sizes = [process.memory_info() for process in processes]
    own = [(size.rss - size.shared) / MIB for size in sizes]
    parts = f"{' + '.join(f'{each:.0f}' for each in own)} of their own, {total - sum(own):.0f} of programs' files"
    ours = f"{total:.0f} MiB ({parts}; RSS adds up to {sum(size.rss for size in sizes) / MIB:.0f})"
    return Result(f"{work}: MiB", ours, compared, total, at_most=150)


def libraries_bytes() -> int:
    with ExitStack() as stack:
        processes = []
        for names in LIBRARIES:
            command = [sys.executable, "-c", _IMPORTER.format(names=names)]
            child = stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert child.stdout.readline(), f"{names} could not be imported"
            processes.append(psutil.Process(child.pid))
        return resident_bytes(processes)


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
