"""Chooses the device and the number type that this machine runs fast."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch

from .output import count

# x86 names the first two, Arm the third.
_BFLOAT16_CPU_FLAGS = {"avx512_bf16", "amx_bf16", "bf16"}
_FIRST_BFLOAT16_GPU_GENERATION = 8


@dataclass(frozen=True)
class Hardware:
    device: Literal["cpu", "cuda"]
    number_type: Literal["bfloat16", "float16", "float32"]
    description: str


def detect_hardware() -> Hardware:
    if torch.cuda.is_available():
        native = torch.cuda.get_device_capability()[0] >= _FIRST_BFLOAT16_GPU_GENERATION
        return Hardware("cuda", "bfloat16" if native else "float16", torch.cuda.get_device_name())
    number_type: Literal["bfloat16", "float32"] = "bfloat16" if _cpu_multiplies_bfloat16() else "float32"
    return Hardware("cpu", number_type, f"the CPU ({count(torch.get_num_threads(), 'thread')})")


def _cpu_multiplies_bfloat16() -> bool:
    try:
        words = Path("/proc/cpuinfo").read_text().split()
    except OSError:
        return False
    # The flags say what the processor has; torch says whether its matrix library may use it.
    return not _BFLOAT16_CPU_FLAGS.isdisjoint(words) and bool(torch.ops.mkldnn._is_mkldnn_bf16_supported())
