"""The device that a process trains on, and the number type that it runs fast."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .output import count

# x86 names the first two, Arm the third.
_BFLOAT16_CPU_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}


@dataclass(frozen=True)
class Hardware:
    #: cpu or cuda.
    device: str
    #: bfloat16, float16 or float32.
    number_type: str
    threads: int
    description: str
    #: What one process may use of the device's memory, if that is known.
    memory_bytes: int | None
    #: Less than that, where the job has no limit of its own and others use the same memory.
    free_bytes: int | None = None


def expected_hardware(resources: Mapping[str, Any]) -> Hardware:
    """Before a job has its place. This needs no torch."""
    threads, node_bytes = resources["threads"], resources["node_memory_bytes"]
    if resources["gpus"]:
        share_bytes = node_bytes and node_bytes * resources["gpu_memory_percent"] // 100
        return Hardware("cuda", "bfloat16", threads, "a GPU", share_bytes)
    description = f"the CPU ({count(threads, 'thread')})"
    return Hardware("cpu", cpu_number_type(), threads, description, resources["memory_bytes"] or node_bytes)


def cpu_number_type() -> str:
    try:
        words = Path("/proc/cpuinfo").read_text().split()
    except OSError:
        return "float32"
    return "float32" if _BFLOAT16_CPU_FLAGS.isdisjoint(words) else "bfloat16"
