"""Finds out, inside a job, what its process trains on."""

import os
from collections.abc import Mapping
from typing import Any

from .hardware import Hardware, cpu_number_type
from .output import count

_FIRST_BFLOAT16_GPU_GENERATION = 8


def detect_hardware(resources: Mapping[str, Any]) -> Hardware:
    """`resources` is what its replica was given."""
    import psutil
    import torch

    threads = torch.get_num_threads()
    if not resources["own_threads"]:
        # A second thread on a core only competes for its multipliers.
        cores = min(psutil.cpu_count(logical=False) or threads, len(os.sched_getaffinity(0)))
        threads = min(threads, max(cores // resources["local_processes"], 1))
    if torch.cuda.is_available():
        card = torch.cuda.get_device_properties(torch.cuda.current_device())
        number_type = "bfloat16" if card.major >= _FIRST_BFLOAT16_GPU_GENERATION else "float16"
        share_bytes = card.total_memory * resources["gpu_memory_percent"] // 100
        return Hardware("cuda", number_type, threads, card.name, share_bytes)
    # The flags say what the processor has; torch says whether its matrix library may use it.
    number_type = cpu_number_type() if torch.ops.mkldnn._is_mkldnn_bf16_supported() else "float32"
    machine, processes = psutil.virtual_memory(), resources["local_processes"]
    free_bytes = None if resources["memory_bytes"] else machine.available // resources["processes"]
    memory_bytes = (resources["memory_bytes"] or machine.total) // processes
    return Hardware("cpu", number_type, threads, f"the CPU ({count(threads, 'thread')})", memory_bytes, free_bytes)


def peak_memory_bytes(device: str) -> int:
    """Of this process so far: what the estimate is an estimate of."""
    import resource

    import torch

    if device == "cuda":
        return int(torch.cuda.max_memory_reserved())
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
