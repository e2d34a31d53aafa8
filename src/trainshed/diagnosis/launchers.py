"""What torchrun, mpirun and their kin say of the ranks that ended. Their own exit code tells nothing."""

import re
import signal
from collections.abc import Sequence
from dataclasses import dataclass

_MPI_REPORTS = (
    r"noticed that process rank (?P<rank>\d{1,7}) with PID \d{1,9} on node (?P<node>\S{1,200})\s"
    r"exited\son\ssignal\s(?P<signal>\d{1,2})",
    r"Process name: \[[^\n]{0,100},(?P<rank>\d{1,7})\]\s{1,9}Exit code: {1,9}(?P<code>\d{1,3})",
    r"MPI_ABORT was invoked on rank (?P<rank>\d{1,7}) ",
)
_REPORTS = [
    re.compile(pattern)
    for pattern in (
        r"rank {1,9}: (?P<rank>\d{1,7}) \(local_rank: \d{1,7}\)\n {1,9}exitcode {1,9}: (?P<code>-?\d{1,3}) .*",
        r"failed \(exitcode: (?P<code>-?\d{1,3})\) local_rank: ",
        r"ProcessExitedException: process (?P<rank>\d{1,7}) terminated with "
        r"(signal (?P<name>SIG[A-Z0-9]{1,9})|exit code (?P<code>\d{1,3}))",
        r"CalledProcessError: .{0,900} died with <Signals\.(?P<name>SIG[A-Z0-9]{1,9})",
        *_MPI_REPORTS,
        r"exits with return code = (?P<code>-?\d{1,3})",
    )
]
_FIRST_WORDS = re.compile(
    r"elastic.multiprocessing.api.{0,100}(Sending process|failed \(exitcode)|sigkill_handler\] Killing subprocess"
    r"|^Primary job {1,9}terminated|^\w{1,9} (noticed|detected) that|^MPI_ABORT was invoked"
)
#: A report further from the end is of a launcher that the job outlived.
_LAST_LINES = 120
_TORCHRUNS_FIRST = "Root Cause (first observed failure)"


@dataclass(frozen=True)
class RankExit:
    rank: int | None
    #: As a shell gives it.
    code: int
    line: str
    #: mpirun's ranks run in any of the replicas, though their output is all in its own.
    is_of_mpi: bool = False
    #: The host that mpirun names, if it does.
    node: str | None = None


def read_exits(lines: Sequence[str]) -> list[RankExit]:
    """The one that the launcher takes for the first comes first. Those that it stopped itself are left out."""
    others, _, first = "\n".join(lines[-_LAST_LINES:]).rpartition(_TORCHRUNS_FIRST)
    for pattern in _REPORTS:
        if exits := [_exit(found) for found in (*pattern.finditer(first), *pattern.finditer(others))]:
            return [each for each in exits if each.code != 128 + signal.SIGTERM] or exits[:1]
    return []


def before_report(lines: Sequence[str]) -> Sequence[str]:
    """What the ranks printed before their launcher began to tell of their end. Empty if that place is not found."""
    places = range(max(len(lines) - _LAST_LINES, 0), len(lines))
    end = next((place for place in places if _FIRST_WORDS.search(lines[place])), 0)
    return lines[: end - 1] if end and lines[end - 1].startswith("-----") else lines[:end]


def _exit(found: re.Match[str]) -> RankExit:
    parts = found.groupdict()
    if name := parts.get("name"):
        code = -signal.Signals[name] if name in signal.Signals.__members__ else 1
    else:
        code = -int(parts["signal"]) if "signal" in parts else int(parts.get("code", 1))
    rank = int(parts["rank"]) if "rank" in parts else None
    line, is_of_mpi = " ".join(found[0].split()), found.re.pattern in _MPI_REPORTS
    return RankExit(rank, code if code >= 0 else 128 - code, line, is_of_mpi, parts.get("node"))
