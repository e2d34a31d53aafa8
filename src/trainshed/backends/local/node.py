"""What this machine has to offer."""

import math
import os
from pathlib import Path

import psutil
import pynvml

from trainshed.scheduler.model import Node


def detect_node(cpus: float | None, memory_bytes: int | None, gpus: int | None) -> Node:
    """Whatever is given replaces what would be detected."""
    return Node(
        name="local",
        millicpus=round((_count_cpus() if cpus is None else cpus) * 1000),
        memory_bytes=psutil.virtual_memory().total if memory_bytes is None else memory_bytes,
        gpus=tuple(range(_count_gpus() if gpus is None else gpus)),
    )


def _count_cpus() -> int:
    usable = len(os.sched_getaffinity(0))
    # A container sees all of its host's processors, however few it may use.
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(usable, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return usable


def _count_gpus() -> int:
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError:
        return 0
    try:
        return int(pynvml.nvmlDeviceGetCount())
    finally:
        pynvml.nvmlShutdown()
