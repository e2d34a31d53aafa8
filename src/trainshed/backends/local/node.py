"""What this machine has to offer."""

import math
import os
import platform
import shutil
from pathlib import Path

import psutil

from trainshed.backends.local.gpus import read_driver
from trainshed.home import Home
from trainshed.scheduler.model import Node


def detect_node(cpus: float | None, memory_bytes: int | None, gpus: int | None, jobs_root: Path | None = None) -> Node:
    """Whatever is given replaces what would be detected."""
    cards = read_driver().cards
    indices = tuple(range(len(cards) if gpus is None else gpus))
    names = dict.fromkeys(card.name for card in cards[: len(indices)] if card.name)
    return Node(
        name="local",
        millicpus=round((_count_cpus() if cpus is None else cpus) * 1000),
        memory_bytes=psutil.virtual_memory().total if memory_bytes is None else memory_bytes,
        gpus=indices,
        scratch_bytes=_disk_bytes(Home.from_environment().jobs if jobs_root is None else jobs_root),
        architecture=platform.machine(),
        vendor="nvidia" if indices else "",
        accelerator=" + ".join(names),
        gpu_memory_bytes=min((card.memory_bytes for card in cards if card.memory_bytes), default=None),
    )


def _disk_bytes(folder: Path) -> int:
    """The size of the disk on which a folder lies, or will."""
    return shutil.disk_usage(next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))).total


def _count_cpus() -> int:
    usable = len(os.sched_getaffinity(0))
    # A container sees all of its host's processors, however few it may use.
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(usable, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return usable
