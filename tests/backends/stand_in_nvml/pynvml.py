"""Stands in for NVML. Put this folder on PYTHONPATH, and name a JSON file in STAND_IN_NVML:

    {"driver": "550.54", "cards": [{"name": "NVIDIA H100", "minor": 0, "compute": [PID], "graphics": [PID]}, {}]}

The file is read at every call, so replace it all at once. Without it there is no driver. Every key of a card is
optional, and a card with `"lost": true` does not answer. A PID should be that of a live process.
"""

import json
import os
from pathlib import Path
from types import SimpleNamespace


class NVMLError(Exception):
    pass


def _machine():
    try:
        return json.loads(Path(os.environ["STAND_IN_NVML"]).read_text())
    except (KeyError, FileNotFoundError):
        raise NVMLError("Driver Not Loaded") from None


def _card(index):
    cards = _machine()["cards"]
    if index >= len(cards):
        raise NVMLError("Invalid Argument")
    if cards[index].get("lost"):
        raise NVMLError("GPU is lost")
    return cards[index]


def nvmlInit():
    _machine()


def nvmlShutdown():
    pass


def nvmlSystemGetDriverVersion():
    return _machine().get("driver", "550.54")


def nvmlDeviceGetCount():
    return len(_machine()["cards"])


def nvmlDeviceGetHandleByIndex(index):
    _card(index)
    return index


def nvmlDeviceGetName(handle):
    return _card(handle).get("name", "NVIDIA H100 80GB HBM3")


def nvmlDeviceGetMinorNumber(handle):
    return _card(handle).get("minor", handle)


def nvmlDeviceGetMemoryInfo(handle):
    return SimpleNamespace(total=_card(handle).get("memory_bytes", 80 * 2**30), used=0)


def nvmlDeviceGetComputeRunningProcesses(handle):
    return [SimpleNamespace(pid=pid) for pid in _card(handle).get("compute", [])]


def nvmlDeviceGetGraphicsRunningProcesses(handle):
    return [SimpleNamespace(pid=pid) for pid in _card(handle).get("graphics", [])]
