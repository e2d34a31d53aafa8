"""Decides which of a replica's processes get SIGTERM, so that a save in progress can finish.

It goes once to each topmost program. That program's children are its own to stop: a data loader's workers must outlive
the save of the process that owns them. Children that lose their parent become topmost in turn.

It runs in images too, so it keeps to Python 3.8.
"""

from __future__ import annotations

import os
import signal
import time
from collections.abc import Callable, Iterable

from trainshed.agent import processes
from trainshed.agent.processes import Process

_SHELLS = frozenset({"bash", "sh", "dash", "zsh", "ksh", "ash"})
_PYTHON_LAUNCHERS = frozenset(
    {"torchrun", "torch.distributed.run", "torch.distributed.launch", "deepspeed.launcher.launch"}
    | {"accelerate", "accelerate-launch", "accelerate.commands.launch"}
)
_MPI_LAUNCHERS = frozenset({"mpirun", "mpiexec", "orterun", "prterun", "prte", "orted", "prted"})
#: For a pipe's reader to pass on the last of what it was given.
_PIPE_FLUSH_SECONDS = 1.0


class Termination:
    def __init__(self) -> None:
        self.told: set[Process] = set()
        self._due: set[Process] = set()
        self._last_fed: dict[Process, float] = {}

    def advance(self, is_wrapper: Callable[[int], bool]) -> None:
        """Call it repeatedly. A wrapper, such as the sandbox's, would die in place of the job, and is passed over."""
        children, everyone = processes.children_by_parent(), processes.descendants()
        fed_pipes = {pipe for process in everyone for pipe in processes.pipes(process.pid, (1, 2))}
        # Those found under a shell stay due, even if the shell lives on and they cannot be told yet.
        pending = [*children[os.getpid()], *self._due.intersection(everyone)]
        while pending:
            process = pending.pop()
            own = children[process.pid]
            # A launcher kills its workers 1 to 30 s after it is told, whatever the grace period. So it is told last.
            if is_wrapper(process.pid) or (own and _is_launcher(process.pid)):
                pending += own
            elif process not in self.told and not self._is_being_fed(process, fed_pipes):
                pending += (left := _left_to_us(process, own))
                self._due.update(left)
                self.told.add(process)
                processes.send(process.pid, signal.SIGTERM)
                processes.send(process.pid, signal.SIGCONT)  # a suspended process acts on it only once it runs

    def _is_being_fed(self, process: Process, fed_pipes: set[str]) -> bool:
        """In `python train.py | tee log`, ending tee would break the pipe under a script that is saving."""
        if not fed_pipes.isdisjoint(processes.pipes(process.pid, (0,))):
            self._last_fed[process] = time.monotonic()
        return process in self._last_fed and time.monotonic() < self._last_fed[process] + _PIPE_FLUSH_SECONDS


def _left_to_us(process: Process, children: Iterable[Process]) -> list[Process]:
    """A shell does not pass SIGTERM on. One that traps it sees to its background jobs, and to what the trap starts."""
    if processes.program_name(process.pid) not in _SHELLS:
        return []
    if signal.SIGTERM not in processes.signals(process.pid, "SigCgt"):
        return list(children)
    # A shell starts its background jobs with SIGQUIT ignored.
    return [child for child in children if signal.SIGQUIT not in processes.signals(child.pid, "SigIgn")]


def _is_launcher(pid: int) -> bool:
    if processes.program_name(pid).partition(".")[0] in _MPI_LAUNCHERS:
        return True
    words = processes.arguments(pid)
    is_python = bool(words) and os.path.basename(words[0]).startswith("python")
    program = next((word for word in words[1:] if not word.startswith("-")), "")
    return is_python and os.path.basename(program) in _PYTHON_LAUNCHERS
