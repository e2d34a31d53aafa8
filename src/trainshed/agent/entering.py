"""Takes a process into a running bubblewrap sandbox, with no more rights than the job in it has."""

import ctypes
import errno
import fcntl
import os
import time
from pathlib import Path

from trainshed.agent import processes

_LIBC = ctypes.CDLL(None, use_errno=True)
_NS_GET_USERNS = 0xB701
_PR_SET_DUMPABLE, _PR_CAPBSET_DROP, _PR_SET_NO_NEW_PRIVS = 4, 24, 38
_CAPABILITY_VERSION = 0x20080522
_BUILD_SECONDS = 30


def enter_sandbox(bwrap_pid: int, *, confined: bool) -> None:
    """This returns in a new child, for which the caller's own process waits.

    The caller must hold no descriptor that the job may not have.
    """
    pid = _first_process(bwrap_pid, confined=confined)
    keeps_capabilities = not confined and os.geteuid() == 0
    last_capability = int(Path("/proc/sys/kernel/cap_last_cap").read_text())
    names = ("mnt", "ipc", "cgroup", "pid", "user")
    theirs = {name: os.open(f"/proc/{pid}/ns/{name}", os.O_RDONLY) for name in names}
    ours = {name: os.stat(f"/proc/self/ns/{name}").st_ino for name in names}
    # For an ordinary user there are two user namespaces: one owns the mounts, and the job runs in one below it.
    owner = fcntl.ioctl(theirs["mnt"], _NS_GET_USERNS)
    for name, descriptor in [("user", owner), *theirs.items()]:
        if (number := os.fstat(descriptor).st_ino) != ours[name]:
            _check(_LIBC.setns(descriptor, 0))
            ours[name] = number
        os.close(descriptor)
    if not keeps_capabilities:
        for capability in range(last_capability + 1):
            processes.prctl(_PR_CAPBSET_DROP, capability)
        _check(_LIBC.capset((ctypes.c_uint32 * 2)(_CAPABILITY_VERSION, 0), (ctypes.c_uint32 * 6)()))
    processes.prctl(_PR_SET_NO_NEW_PRIVS, 1)
    # The job will see this process, whose memory and variables are the supervisor's. It must not look inside.
    processes.prctl(_PR_SET_DUMPABLE, 0)
    if child := os.fork():  # only children enter a process namespace
        os.waitpid(child, 0)
        os._exit(0)


def _first_process(bwrap_pid: int, *, confined: bool) -> int:
    """Waits until the sandbox is finished: before that, its namespace still holds the machine's files."""
    give_up_at = time.monotonic() + _BUILD_SECONDS
    while time.monotonic() < give_up_at:
        first, *others = [process.pid for process in processes.descendants(bwrap_pid)] or [0]
        if others if confined else processes.program_name(first) not in ("", processes.program_name(bwrap_pid)):
            return first
        time.sleep(0.02)
    raise OSError(errno.ESRCH, "the job's sandbox has no process")


def _check(result: int) -> None:
    if result != 0:
        raise OSError(ctypes.get_errno(), f"cannot enter the job's sandbox: {os.strerror(ctypes.get_errno())}")
