"""Takes a replica's usage samples, as often as that stays cheap."""

import contextlib
import os
import time
from collections.abc import Callable
from pathlib import Path

from trainshed.agent.memory import memory_of
from trainshed.agent.usage.gpus import Gpus
from trainshed.agent.usage.history import History
from trainshed.agent.usage.network import Traffic
from trainshed.agent.watch import Watch

_EARLY_INTERVAL_SECONDS, _EARLY_SECONDS = 1.0, 30.0
_INTERVAL_SECONDS, _MAX_INTERVAL_SECONDS = 5.0, 60.0
#: The wait between two samples is at least so many times the processor time that one took, for a replica with one CPU.
_REST_FACTOR = 1000
_TICKS_PER_SECOND = os.sysconf("SC_CLK_TCK")


class Sampler:
    """Make it when the command has started."""

    def __init__(self, path: Path, watch: Watch, members: Callable[[], list[int]]) -> None:
        self._members = members
        self._history, self._traffic = History(path), Traffic()
        self._gpus = Gpus(watch.gpus, is_shared=watch.shares_gpus, from_zero=watch.sees_only_own_gpus)
        self._began = self._last = time.monotonic()
        self._due = self._began + _EARLY_INTERVAL_SECONDS
        self._cpu_seconds = _cpu_seconds([])

    def work(self) -> None:
        if (now := time.monotonic()) < self._due:
            return
        began, seconds, pids = time.process_time(), now - self._last, self._members()
        # The sum dips for a moment if a process is collected while it is being taken.
        before, self._cpu_seconds = self._cpu_seconds, max(_cpu_seconds(pids), self._cpu_seconds)
        sample = {"time": round(time.time(), 3), "seconds": round(seconds, 3)}
        sample |= {"cpus": round((self._cpu_seconds - before) / seconds, 3), "memory_bytes": memory_of(pids)}
        if (traffic := self._traffic.since_last(pids)) is not None:
            sample["sent_bytes_per_second"], sample["received_bytes_per_second"] = (round(n / seconds) for n in traffic)
        self._history.add(sample | self._gpus.since_last(set(pids)))
        age_seconds = now - self._began
        least = _EARLY_INTERVAL_SECONDS if age_seconds < _EARLY_SECONDS else _INTERVAL_SECONDS
        rest = (time.process_time() - began) * _REST_FACTOR / max(sample["cpus"], 1)
        # However costly they are, a short job gets a few.
        self._last, self._due = now, now + max(min(rest, age_seconds / 2, _MAX_INTERVAL_SECONDS), least)


def _cpu_seconds(pids: list[int]) -> float:
    """Of these processes, and of all that they or the supervisor have collected."""
    ticks = 0
    for pid in pids:
        with contextlib.suppress(OSError), open(f"/proc/{pid}/stat", "rb") as file:
            ticks += sum(map(int, file.read().rpartition(b")")[2].split()[11:15]))
    own = os.times()
    return ticks / _TICKS_PER_SECOND + own.children_user + own.children_system
