"""This machine's NVIDIA cards, as NVML reports them."""

import contextlib
import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import pynvml

_FRESH_SECONDS = 1.0
_CONTROL_DEVICES = ("nvidiactl", "nvidia-uvm", "nvidia-uvm-tools")
#: The kernel gives the machine's own process namespace this fixed number.
_HOST_PID_NAMESPACE = "pid:[4026531836]"


@dataclass(frozen=True)
class Card:
    #: Empty for a card that does not answer.
    name: str
    #: The N of /dev/nvidiaN, which need not be the card's index.
    minor: int | None
    memory_bytes: int | None = None


@dataclass(frozen=True)
class Driver:
    version: str = ""
    cards: tuple[Card, ...] = ()
    #: Why NVML does not answer.
    problem: str | None = None


@contextlib.contextmanager
def _nvml() -> Iterator[None]:
    pynvml.nvmlInit()
    try:
        yield
    finally:
        pynvml.nvmlShutdown()


def read_driver() -> Driver:
    try:
        with _nvml():
            cards = tuple(map(_read_card, range(pynvml.nvmlDeviceGetCount())))
            return Driver(pynvml.nvmlSystemGetDriverVersion(), cards)
    except pynvml.NVMLError as error:
        return Driver(problem=str(error))


def _read_card(index: int) -> Card:
    name, minor, memory_bytes = "", None, None
    with contextlib.suppress(pynvml.NVMLError):
        handle = pynvml.nvmlDeviceGetHandleByIndex(index)
        name = pynvml.nvmlDeviceGetName(handle)
        minor = pynvml.nvmlDeviceGetMinorNumber(handle)
        memory_bytes = pynvml.nvmlDeviceGetMemoryInfo(handle).total
    return Card(name, minor, memory_bytes)


def device_files(gpus: Sequence[int], cards: Sequence[Card], dev: Path = Path("/dev")) -> tuple[list[Path], list[int]]:
    """The devices of a confined job, and the numbers by which CUDA then knows its cards."""
    minors = [cards[index].minor if index < len(cards) else None for index in gpus]
    own = [dev / f"nvidia{index if minor is None else minor}" for index, minor in zip(gpus, minors, strict=True)]
    if own and all(path.exists() for path in own):
        # CUDA counts only the cards that it can open.
        return [*own, *(dev / name for name in _CONTROL_DEVICES)], list(range(len(own)))
    # WSL has one device for all cards.
    return [dev / "dxg"] if gpus and (dev / "dxg").exists() else [], list(gpus)


class OutsideUse:
    """Which cards are computing for a process that is not one of our jobs'."""

    def __init__(self, is_ours: Callable[[int], bool], clock: Callable[[], float] = time.monotonic) -> None:
        self._is_ours, self._clock = is_ours, clock
        self._lock = threading.Lock()
        self._stale_at = float("-inf")
        self._busy: frozenset[int] = frozenset()
        self._ours: set[int] = set()
        self._is_open = False

    def busy(self, gpus: Sequence[int]) -> frozenset[int]:
        with self._lock:
            if gpus and self._clock() >= self._stale_at:
                users = {index: self._users(index) for index in gpus} if self._open() else {}
                # Remembered for as long as NVML lists them, since a dying process no longer shows whose it is.
                pids = {pid for listed in users.values() for pid in listed}
                self._ours = {pid for pid in pids if pid in self._ours or self._is_ours(pid)}
                outsiders = {pid for pid in pids - self._ours if not _has_ended(pid)}
                self._busy = frozenset(index for index, listed in users.items() if listed & outsiders)
                self._stale_at = self._clock() + _FRESH_SECONDS
            return self._busy

    def close(self) -> None:
        with self._lock, contextlib.suppress(pynvml.NVMLError):
            if self._is_open:
                self._is_open = False
                pynvml.nvmlShutdown()

    def _open(self) -> bool:
        # Kept open, since without persistence mode each start wakes every card, which takes seconds.
        with contextlib.suppress(pynvml.NVMLError):
            if not self._is_open:
                pynvml.nvmlInit()
                self._is_open = True
        return self._is_open

    def _users(self, index: int) -> set[int]:
        # Compute contexts only: a display server holds a graphics context on a card that is otherwise idle.
        try:
            handle = pynvml.nvmlDeviceGetHandleByIndex(index)
            return {process.pid for process in pynvml.nvmlDeviceGetComputeRunningProcesses(handle)}
        except pynvml.NVMLError:
            return set()


def _has_ended(pid: int) -> bool:
    """NVML gives the machine's process ids, so inside a container one that is not found may well be alive."""
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return os.readlink("/proc/self/ns/pid") == _HOST_PID_NAMESPACE
    except PermissionError:
        pass
    return False
