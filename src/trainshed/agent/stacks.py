"""Asks the Pythons of a replica for their stacks. shipped/diagnosis_hook.py answers, into a file that has no name.

Only a process that holds such a file and catches the signal is sent it. Nothing is traced or paused.
It runs in images too, so it keeps to Python 3.8.
"""

from __future__ import annotations

import contextlib
import os
import re
import signal
import stat
import time
from collections.abc import Callable, Generator, Sequence
from typing import Any

from trainshed.agent import processes

TICK_SECONDS = 0.01
#: After this, the processes that are left are not asked.
MAX_SECONDS = 20.0
_ANSWER_SECONDS = 3.0
_MAX_PROCESSES = 200
_MAX_ANSWER_BYTES = 2**15
_FILE_NAME = re.compile(r"/(memfd:|tmp/)trainshed-stacks[-0-9a-f]* \(deleted\)")
_OWN_PROGRAM = re.compile(rb"/(mpi_agent|deepspeed_shim)\.py\0")
_END = b"End of threads\n"
#: As the innermost frame.
_WAITS_FOR_THREAD = re.compile(r'[^\n]*\n  File "[^\n]*/(threading|queue)\.py", ')


class Capture:
    """One round of questions. It never waits, so that its owner can attend to the job meanwhile."""

    def __init__(self, pids: Sequence[int]) -> None:
        self._answers: list[dict[str, Any]] = []
        self._steps = self._ask_all(pids)

    def advance(self) -> list[dict[str, Any]] | None:
        """Call it every TICK_SECONDS until it returns the answers, parents first."""
        for _ in self._steps:
            return None
        return self._answers

    def _ask_all(self, pids: Sequence[int]) -> Generator[None, None, None]:
        give_up_at = time.monotonic() + MAX_SECONDS
        parents = {child.pid: pid for pid, children in processes.children_by_parent().items() for child in children}
        # One at a time, since a forked child writes to its parent's file.
        for pid in pids:
            descriptor = _open_answers(pid)
            if descriptor is None and not _is_a_python_of_the_job(pid):
                continue
            answer = {"pid": pid, "ancestors": _ancestors(pid, parents), "rank": "", "main": "", "others": ""}
            self._answers.append(answer)
            if descriptor is None:
                answer["problem"] = "no_hook"
            else:
                try:
                    answer["rank"] = os.pread(descriptor, 64, 0).partition(b"\n")[0].decode(errors="replace")
                    answer["problem"] = yield from _ask(pid, descriptor, answer, give_up_at)
                finally:
                    os.close(descriptor)
            if len(self._answers) >= _MAX_PROCESSES:
                return


def _ask(pid: int, descriptor: int, answer: dict[str, Any], give_up_at: float) -> Generator[None, None, str]:
    """Returns what kept it from answering, if anything."""
    if processes.state(pid) in ("T", "t"):
        return "suspended"
    if signal.SIGURG not in processes.signals(pid, "SigCgt"):  # Python gives the signal up as it shuts down
        return "exiting"
    if time.monotonic() > give_up_at:
        return "not_asked"
    # The signal is blocked for as long as its handler runs.
    answer["main"] = yield from _signal(
        pid, signal.SIGURG, descriptor, lambda _: signal.SIGURG not in processes.signals(pid, "SigBlk")
    )
    if not answer["main"]:
        return "in_kernel" if processes.state(pid) == "D" else "no_answer"
    if _WAITS_FOR_THREAD.match(answer["main"]) and signal.SIGWINCH in processes.signals(pid, "SigCgt"):
        answer["others"] = yield from _signal(pid, signal.SIGWINCH, descriptor, lambda text: text.endswith(_END))
    return ""


def _signal(
    pid: int, number: signal.Signals, descriptor: int, is_whole: Callable[[bytes], bool]
) -> Generator[None, None, str]:
    start, until = os.fstat(descriptor).st_size, time.monotonic() + _ANSWER_SECONDS
    processes.send(pid, number)
    text = b""
    while time.monotonic() < until and len(text) < _MAX_ANSWER_BYTES:
        yield
        is_done = bool(text) and is_whole(text)
        text = os.pread(descriptor, _MAX_ANSWER_BYTES, start)
        if is_done:
            break
    return text[: text.rfind(b"\n") + 1].decode(errors="replace")


def _is_a_python_of_the_job(pid: int) -> bool:
    """Our own programs run without the hook, and would be taken for ranks that give no stack."""
    if not processes.program_name(pid).startswith("python"):
        return False
    with contextlib.suppress(OSError), open(f"/proc/{pid}/cmdline", "rb") as file:
        return not _OWN_PROGRAM.search(file.read(2**13))
    return False


def _open_answers(pid: int) -> int | None:
    with contextlib.suppress(OSError), os.scandir(f"/proc/{pid}/fd") as entries:
        for entry, _ in zip(entries, range(256)):  # it is among the first that Python opened
            with contextlib.suppress(OSError):
                if _FILE_NAME.fullmatch(os.readlink(entry.path)):
                    descriptor = os.open(entry.path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
                    if stat.S_ISREG(os.fstat(descriptor).st_mode):
                        return descriptor
                    os.close(descriptor)
    return None


def _ancestors(pid: int, parents: dict[int, int]) -> list[int]:
    found: list[int] = []
    while pid in parents and len(found) < 16:
        pid = parents[pid]
        found.append(pid)
    return found
