"""Peak memory of a real server while it takes in a large file of each format.

Usage: python benchmarks/dataset_import.py [--mib 1024] [CASE...]. Linux only; needs about four times that much disk.
"""

import argparse
import contextlib
import csv
import json
import random
import re
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import islice
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import xlsxwriter

from trainshed import Client

COLUMNS = ("prompt", "completion")
ROW_CHARS = 2000


def rows(size_bytes):
    """All different, so that no format can store one for many."""
    chance = random.Random(0)
    for _ in range(size_bytes // ROW_CHARS + 1):
        text = chance.randbytes(ROW_CHARS // 2).hex()
        yield text[: ROW_CHARS // 2], text[ROW_CHARS // 2 :]


def write_csv(path, size_bytes):
    with open(path, "w", newline="") as file:
        csv.writer(file).writerow(COLUMNS)
        csv.writer(file).writerows(rows(size_bytes))


def objects(size_bytes):
    return (json.dumps(dict(zip(COLUMNS, row, strict=True))) for row in rows(size_bytes))


def write_jsonl(path, size_bytes):
    with open(path, "w") as file:
        file.writelines(f"{each}\n" for each in objects(size_bytes))


def write_json(path, size_bytes):
    with open(path, "w") as file:
        file.writelines(("," if index else "[") + each for index, each in enumerate(objects(size_bytes)))
        file.write("]")


def write_parquet(path, size_bytes):
    """As one row group, which is what pyarrow and pandas write by default, and the hardest to stream."""
    source, batches = rows(size_bytes), []
    while chunk := list(islice(source, 10_000)):
        batches.append(pa.record_batch([pa.array(column) for column in zip(*chunk, strict=True)], names=COLUMNS))
    pq.write_table(pa.Table.from_batches(batches), path)


def write_xlsx(path, size_bytes):
    """With a table of shared strings, as Excel writes it."""
    with xlsxwriter.Workbook(path, {"use_zip64": True, "tmpdir": path.parent}) as book:
        sheet = book.add_worksheet()
        sheet.write_row(0, 0, COLUMNS)
        for index, row in enumerate(rows(size_bytes), 1):
            sheet.write_row(index, 0, row)


CASES = {
    "rows.csv": write_csv,
    "rows.jsonl": write_jsonl,
    "rows.json": write_json,
    "rows.parquet": write_parquet,
    "rows.xlsx": write_xlsx,
}


def peak_mib(pid):
    """The kernel's own high-water mark of resident memory, so a spike between two looks is not missed."""
    found = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 1024 if found else 0


@contextlib.contextmanager
def running_server(home):
    command = [sys.executable, "-m", "trainshed", "server", "run", "--port=0"]
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(command, env={"TRAINSHED_HOME": str(home)}, **quiet) as server:
        try:
            while not (home / "server.json").exists() and server.poll() is None:
                time.sleep(0.05)
            yield psutil.Process(server.pid)
        finally:
            server.terminate()


def measure(file, home):
    """The number of records, and the peaks of the server and of its import process."""
    with running_server(home) as server, Client(home=home) as client, ThreadPoolExecutor(1) as pool:
        adding, importer_mib = pool.submit(client.datasets.add, "large", file), 0
        while not adding.done():
            with contextlib.suppress(psutil.Error, OSError):
                for child in server.children():
                    if "trainshed.datasets.worker" in child.cmdline():
                        importer_mib = max(importer_mib, peak_mib(child.pid))
            time.sleep(0.05)
        return adding.result().records, peak_mib(server.pid), importer_mib


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--mib", type=int, default=1024, help="how much text each file holds")
    parser.add_argument("cases", nargs="*", default=list(CASES), help=", ".join(CASES))
    arguments = parser.parse_args()
    print("| File | On disk, MiB | Records | Server, MiB | Import, MiB | Sum, MiB |\n|---|---|---|---|---|---|")
    for name in arguments.cases:
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder, name)
            CASES[name](file, arguments.mib * 2**20)
            records, server, importer = measure(file, Path(folder, "home"))
            figures = (file.stat().st_size / 2**20, records, server, importer, server + importer)
            print(f"| {name} | " + " | ".join(f"{figure:,.0f}" for figure in figures) + " |", flush=True)


if __name__ == "__main__":
    main()
