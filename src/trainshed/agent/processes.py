"""Finding and signalling everything that this process has started, however it tried to get away."""

import contextlib
import ctypes
import os
import signal
from collections import defaultdict
from dataclasses import dataclass

_PR_SET_CHILD_SUBREAPER = 36
_LIBC = ctypes.CDLL(None, use_errno=True)

# A shell does not pass SIGTERM on to the command that it waits for.
_SHELLS = frozenset({"bash", "sh", "dash", "zsh", "ksh", "ash"})
# In `python train.py | tee log`, ending tee would break the pipe under a script that is saving. It ends by itself.
_PIPE_READERS = frozenset({"tee"})


@dataclass(frozen=True)
class Process:
    pid: int
    #: With the id, this tells a process from a later one that reuses the id.
    start_ticks: int


def adopt_orphans() -> None:
    """Makes this process the parent of any descendant that loses its own, so that none can leave the tree."""
    if _LIBC.prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) != 0:
        raise OSError(ctypes.get_errno(), "cannot become a subreaper")


def terminate_once(already_told: set[Process], bwrap_pid: int | None, *, confined: bool) -> None:
    """Sends SIGTERM to the topmost programs that have not had it yet.

    Their children are theirs to stop: torchrun forwards the signal, so a second one would interrupt a worker's save,
    and a data loader's workers must outlive the save of the process that owns them. Children that lose their parent
    become topmost in turn, so call this repeatedly.

    bubblewrap's own processes are passed over: the outer one would die in place of the job and lose its exit code.
    """
    children = _children_by_parent()
    pending = list(children[os.getpid()])
    while pending:
        process = pending.pop()
        if process.pid == bwrap_pid or (confined and leads_namespace(process.pid)):
            pending += children[process.pid]
            continue
        program = _program_name(process.pid)
        if program in _SHELLS:
            pending += children[process.pid]
        if process not in already_told and program not in _PIPE_READERS:
            already_told.add(process)
            _send(process.pid, signal.SIGTERM)
            _send(process.pid, signal.SIGCONT)  # a suspended process acts on SIGTERM only once it runs


def kill_all() -> None:
    """Sends SIGKILL to every descendant. One may fork meanwhile, so call this until no child is left."""
    for process in descendants():
        _send(process.pid, signal.SIGKILL)


def descendants() -> list[Process]:
    """Parents come before their children."""
    children = _children_by_parent()
    found = children.pop(os.getpid(), [])
    for process in found:
        found += children.pop(process.pid, [])
    return found


def leads_namespace(pid: int) -> bool:
    """Whether it is process 1 of a sandbox, which only collects the others."""
    with contextlib.suppress(OSError), open(f"/proc/{pid}/status", "rb") as file:
        return any(line.startswith(b"NSpid:") and line.split()[-1] == b"1" for line in file)
    return False


def _children_by_parent() -> defaultdict[int, list[Process]]:
    children: defaultdict[int, list[Process]] = defaultdict(list)
    for name in os.listdir("/proc"):
        if name.isdigit():
            with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as file:
                # The program's name, in brackets, may itself hold spaces and brackets.
                fields = file.read().rpartition(b")")[2].split()
                children[int(fields[1])].append(Process(int(name), int(fields[19])))
    return children


def _program_name(pid: int) -> str:
    # The executable, not the command's name, which for a script is the script's.
    try:
        return os.path.basename(os.readlink(f"/proc/{pid}/exe")).removesuffix(" (deleted)")
    except OSError:
        return ""


def _send(pid: int, number: signal.Signals) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(pid, number)
