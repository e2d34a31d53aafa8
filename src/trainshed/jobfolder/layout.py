"""Where everything of one job lies.

attempt                          the number of the current attempt
user-job-dir/                    MA_JOB_DIR, shared by replicas and attempts; the working copy is a folder in it
inputs/NAME_N/, outputs/NAME_N/  the named inputs, removed when an attempt ends; the named outputs, kept
output/                          TRAINSHED_OUTPUT_DIR, shared by replicas and attempts
inputs/mounts/, outputs/mounts/  copies of the buckets under `mounts`, read-only and writable
transfers/                       what the storages already have, and which files came with the code
point-indexes/                   what the server has parsed of large metric files
trash/                           checkpoints that are being deleted
judge-replies.v1.jsonl           what a registered judge has answered, kept by the server
attempts/N/generated/            configuration and engine code, as they were when the attempt started
attempts/N/cache/REPLICA/        scratch space, removed when the attempt ends
attempts/N/cache/REPLICA.tmp/    a confined replica's /tmp, likewise
attempts/N/replicas/REPLICA/     logs, metrics and the supervisor's records; outside a pod, a job sees only inbox/
attempts/N/orders/REPLICA/       on a cluster, what the server tells the pod's supervisor
attempts/N/cluster.json          on a cluster, what the server has seen of the pods
"""

import contextlib
import os
import secrets
import shutil
import stat
from collections.abc import Iterable
from pathlib import Path
from typing import BinaryIO

from trainshed.agent.pod.places import OrderFiles
from trainshed.agent.records import Part, ReplicaFiles

WORK, OUTPUT, TRASH = "user-job-dir", "output", "trash"
#: A path that is this much longer than its root has at most half as many levels, which `rmtree` can recurse through.
_DEEP_CHARACTERS = 400


class JobFolder:
    attempt_file = Part("attempt")
    work = Part(WORK)
    output = Part(OUTPUT)
    outputs = Part("outputs")
    inputs = Part("inputs")
    transfers = Part("transfers")
    trash = Part(TRASH)
    code_record = Part("transfers/code.v1.json")
    judge_replies = Part("judge-replies.v1.jsonl")
    # What the engine writes into the output folder.
    adapter = Part(f"{OUTPUT}/adapter")
    full_model = Part(f"{OUTPUT}/model")
    run_record = Part(f"{OUTPUT}/run.json")
    trained_rows = Part(f"{OUTPUT}/data/train.jsonl")
    held_out_rows = Part(f"{OUTPUT}/data/test.jsonl")
    report = Part(f"{OUTPUT}/report.json")

    def __init__(self, jobs_root: Path, job_id: str) -> None:
        self.path = jobs_root / job_id

    def named_inputs(self, names: Iterable[str]) -> dict[str, Path]:
        return {name: self.inputs / f"{name}_{position}" for position, name in enumerate(names)}

    def named_outputs(self, names: Iterable[str]) -> dict[str, Path]:
        return {name: self.outputs / f"{name}_{position}" for position, name in enumerate(names)}

    def staged_mount(self, storage: str, *, writable: bool) -> Path:
        return self.path / ("outputs" if writable else "inputs") / "mounts" / storage

    def drafts(self, attempt: int) -> Path:
        """For copies that are not whole yet."""
        return self.cache(attempt) / ".drafts"

    def set_aside(self, folder: Path, attempt: int) -> Path:
        """Moves a folder, if there is one, into the attempt's scratch space: at once, however large it is."""
        target = self.cache(attempt) / f".removed-{secrets.token_hex(4)}"
        if folder.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            folder.chmod(0o700)  # a folder that was made read-only cannot be moved
            folder.rename(target)
        return target

    def set_aside_attempts_after(self, last: int) -> None:
        """Frees their numbers. A new attempt would take an old one's records for its own, and never be started."""
        for path in self._attempt(last).parent.glob("*"):
            if path.name.isdecimal() and int(path.name) > last:
                path.rename(path.with_name(f"{path.name}.before-restore-{secrets.token_hex(2)}"))

    def relative(self, path: Path) -> str:
        return str(path.relative_to(self.path))

    def checkpoint(self, step: int) -> Path:
        """A fine-tune's."""
        return self.output / "checkpoints" / f"checkpoint-{step}"

    def generated(self, attempt: int) -> Path:
        return self._attempt(attempt) / "generated"

    def resumed_step(self, attempt: int) -> Path:
        """Holds the step of the checkpoint that the attempt carried on from, as JSON."""
        return self._attempt(attempt) / "resumed-from"

    def incomplete(self, attempt: int) -> Path:
        """For checkpoints that the attempt found cut short."""
        return self._attempt(attempt) / "incomplete"

    def counts(self, replica: str) -> Path:
        """How the steps that the replica printed run on from epoch to epoch, over all attempts."""
        return self.path / "attempts" / f"{replica}.counts.json"

    def cache(self, attempt: int) -> Path:
        return self._attempt(attempt) / "cache"

    def scratch(self, attempt: int, replica: str) -> Path:
        return self.cache(attempt) / replica

    def tmp(self, attempt: int, replica: str) -> Path:
        return self.cache(attempt) / f"{replica}.tmp"

    def replica(self, attempt: int, name: str) -> ReplicaFiles:
        return ReplicaFiles(self.path / f"attempts/{attempt}/replicas/{name}")

    def point_index(self, attempt: int, replica: str, file: Path) -> Path:
        return self.path / "point-indexes" / f"{attempt}.{replica}.{file.stem}"

    def orders(self, attempt: int, replica: str) -> OrderFiles:
        return OrderFiles(self._attempt(attempt) / "orders" / replica)

    def cluster_journal(self, attempt: int) -> Path:
        return self._attempt(attempt) / "cluster.json"

    def _attempt(self, attempt: int) -> Path:
        return self.path / f"attempts/{attempt}"


def may_hold_leftovers(jobs_root: Path, job_id: str, attempt: int) -> bool:
    """Whether there is a `cache` or a `trash`. It makes no Path, since it is asked of every attempt there has been."""
    folder = f"{jobs_root}/{job_id}"
    return os.access(f"{folder}/attempts/{attempt}/cache", os.F_OK) or os.access(f"{folder}/{TRASH}", os.F_OK)


def open_plain_file(path: Path) -> BinaryIO | None:
    """Opens a file that a job could have replaced. None unless it is a regular file, and its folder no link."""
    try:
        folder = os.open(path.parent, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            descriptor = os.open(path.name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        finally:
            os.close(folder)
    except OSError as error:
        if isinstance(error, FileNotFoundError | NotADirectoryError) or not path.is_file() or path.is_symlink():
            return None
        raise
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        return None
    return open(descriptor, "rb")


def read_end(path: Path, max_bytes: int) -> bytes:
    file = open_plain_file(path)
    if file is None:
        return b""
    with file:
        file.seek(max(file.seek(0, os.SEEK_END) - max_bytes, 0))
        return file.read(max_bytes)


def size_of(path: Path) -> int:
    try:
        return path.lstat().st_size
    except OSError:
        return 0


def remove_tree(folder: Path) -> None:
    """Removes what it can, read-only folders included, and follows no link. No job may be running in it."""
    waiting = [] if os.path.islink(folder) else [str(folder)]
    while waiting:
        inner: list[str] = []
        with contextlib.suppress(OSError), os.scandir(waiting.pop()) as entries:
            inner += (entry.path for entry in entries if entry.is_dir(follow_symlinks=False))
        for path in inner:
            with contextlib.suppress(OSError):
                os.chmod(path, 0o700)
            with contextlib.suppress(OSError):
                # What lies deep is moved to the top, since `rmtree` recurses and a path has a greatest length.
                if len(path) > len(str(folder)) + _DEEP_CHARACTERS:
                    os.rename(path, path := f"{folder}/.deep-{secrets.token_hex(8)}")
                waiting.append(path)
    shutil.rmtree(folder, ignore_errors=True)
