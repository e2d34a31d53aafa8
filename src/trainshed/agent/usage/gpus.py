"""A replica's GPUs, through the driver's own NVML library."""

import contextlib
import ctypes
import threading
import time
from collections.abc import Collection, Sequence
from ctypes import byref, c_uint, c_ulonglong, c_void_p
from dataclasses import dataclass

_POLL_SECONDS = 1.0
_MAX_PROCESSES = 256
_NOT_AVAILABLE = 2**64 - 1


class _Process(ctypes.Structure):
    _fields_ = (("pid", c_uint), ("used_bytes", c_ulonglong), ("gpu_instance", c_uint), ("compute_instance", c_uint))


@dataclass(frozen=True)
class _Reading:
    percent: int | None
    used_bytes: int | None
    by_process: dict[int, int]


class Gpus:
    """NVML is asked on a thread of its own: it takes seconds to start, and can hang on a failing card."""

    def __init__(self, indices: Sequence[int], *, is_shared: bool, from_zero: bool = False) -> None:
        self._is_shared, self._from_zero = is_shared, from_zero
        self._readings: dict[int, list[_Reading]] = {index: [] for index in indices}
        self._thread = threading.Thread(target=self._poll, daemon=True)

    def since_last(self, pids: Collection[int]) -> dict[str, float]:
        """Each card's mean use and peak memory. What the driver does not tell is left out."""
        if self._readings and self._thread.ident is None:
            self._thread.start()
        values: dict[str, float] = {}
        for index, waiting in self._readings.items():
            readings = [waiting.pop() for _ in range(len(waiting))]
            if percents := [each.percent for each in readings if each.percent is not None]:
                values[f"gpu{index}_percent"] = round(sum(percents) / len(percents), 1)
            used = [
                sum(size for pid, size in each.by_process.items() if pid in pids)
                if self._is_shared
                else each.used_bytes
                for each in readings
            ]
            if known := [size for size in used if size is not None]:
                values[f"gpu{index}_memory_bytes"] = max(known)
        return values

    def _poll(self) -> None:
        with contextlib.suppress(OSError, AttributeError):  # there is no driver, or a very old one
            nvml = ctypes.CDLL("libnvidia-ml.so.1")
            while nvml.nvmlInit_v2() != 0:
                time.sleep(60)
            while True:
                for position, (index, readings) in enumerate(self._readings.items()):
                    number = position if self._from_zero else index
                    if nvml.nvmlDeviceGetHandleByIndex_v2(number, byref(card := c_void_p())) == 0:
                        readings.append(self._read(nvml, card))
                time.sleep(_POLL_SECONDS)

    def _read(self, nvml: ctypes.CDLL, card: c_void_p) -> _Reading:
        rates, memory = (c_uint * 2)(), (c_ulonglong * 3)()
        percent = rates[0] if nvml.nvmlDeviceGetUtilizationRates(card, rates) == 0 else None
        used_bytes = memory[2] if nvml.nvmlDeviceGetMemoryInfo(card, memory) == 0 else None
        count, processes = c_uint(_MAX_PROCESSES), (_Process * _MAX_PROCESSES)()
        if not self._is_shared or nvml.nvmlDeviceGetComputeRunningProcesses_v3(card, byref(count), processes) != 0:
            count.value = 0
        listed = (each for each in processes[: count.value] if each.used_bytes != _NOT_AVAILABLE)
        return _Reading(percent, used_bytes, {each.pid: each.used_bytes for each in listed})
