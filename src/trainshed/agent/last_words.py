"""What a replica's processes said as they failed: an exception that nothing caught, or the engine's refusal.

They append JSON lines to a file in the replica's inbox. It is not masked, so it is removed once it has been read.
"""

import contextlib
import json
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from trainshed.agent.beneath import open_beneath

_MAX_FILE_BYTES = 2**20
_MAX_WORDS = 16
_MAX_CHARACTERS = 8000
_KERNEL_KILLS_SECONDS = 5.0


def take_last_words(path: Path, masked: Callable[[str], str]) -> list[dict[str, Any]]:
    """The latest, oldest first. Each has `time`, `rank`, `text` and, for a refusal, `cause`."""
    lines: list[bytes] = []
    with contextlib.suppress(OSError), open(open_beneath(str(path.parent), path.name), "rb") as file:
        file.seek(max(os.fstat(file.fileno()).st_size - _MAX_FILE_BYTES, 0))
        lines = file.read(_MAX_FILE_BYTES).splitlines()[-_MAX_WORDS:]
    with contextlib.suppress(OSError):
        path.unlink()
    parsed = []
    for line in lines:
        with contextlib.suppress(ValueError, RecursionError):
            parsed.append(json.loads(line))
    return checked_words(parsed, masked)


def checked_words(given: list[Any], masked: Callable[[str], str] = str) -> list[dict[str, Any]]:
    """Whatever is not of the right form is left out."""
    words = []
    for said in given[-_MAX_WORDS:]:
        with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError, OverflowError):
            text, rank = masked(str(said["text"])), str(said["rank"])
            if len(text) > _MAX_CHARACTERS:
                text = f"{text[: _MAX_CHARACTERS // 2]}\n{text[-_MAX_CHARACTERS // 2 :]}"
            cause = masked(str(said["cause"]))[:100] if said.get("cause") is not None else None
            number = int(rank) if rank.isdigit() and len(rank) < 8 else None
            words.append({"time": float(said["time"]), "rank": number, "text": text, "cause": cause})
    return words


class KernelKills:
    """Notices when the kernel kills a process for want of memory. It does not say which, unless one has its log."""

    def __init__(self, counters: Path = Path("/proc/vmstat")) -> None:
        self._counters = counters
        self._count, self._next_look = self._read(), time.monotonic() + _KERNEL_KILLS_SECONDS
        self.last_seen_at: float | None = None

    def look(self, *, now: bool = False) -> None:
        if now or time.monotonic() >= self._next_look:
            before, self._count, self._next_look = self._count, self._read(), time.monotonic() + _KERNEL_KILLS_SECONDS
            if self._count != before:
                self.last_seen_at = time.time()

    def _read(self) -> bytes:
        try:
            return self._counters.read_bytes().partition(b"oom_kill ")[2].partition(b"\n")[0]
        except OSError:
            return b""
