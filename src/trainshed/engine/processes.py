"""The processes of one fine-tune: one for each GPU of each replica, or one for each replica without GPUs.

A replica is given RANK and WORLD_SIZE that count replicas. Not torchrun, which would end a failed job's log with its
own traceback in place of the cause, and cut the grace period to 30 seconds.
"""

import os
import signal
import subprocess
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar

from .errors import JobError

T = TypeVar("T")

# The others wait while the first downloads the model.
_PATIENCE = timedelta(days=1)
# The trainer's default. NCCL's own 10 minutes can pass while the first process tokenizes a large dataset.
_DDP_TIMEOUT_SECONDS = 1800


def has_started_others(local_processes: int) -> bool:
    """Where this process is not to train itself, run those that do, to their end. Exits if one of them fails."""
    if "LOCAL_RANK" in os.environ:
        return False
    if local_processes == 1:
        if _world_size() > 1:
            os.environ |= {"LOCAL_RANK": "0", "LOCAL_WORLD_SIZE": "1"}
        return False
    children = {}
    for index in range(local_processes):
        ranks = {"RANK": _rank() * local_processes + index, "WORLD_SIZE": _world_size() * local_processes}
        ranks |= {"LOCAL_RANK": index, "LOCAL_WORLD_SIZE": local_processes}
        child = subprocess.Popen(sys.orig_argv, env=os.environ | {name: str(value) for name, value in ranks.items()})
        children[child.pid] = child

    def signal_all(number: int) -> None:
        for pid in list(children):
            with suppress(ProcessLookupError):
                os.kill(pid, number)

    # How the children take it decides.
    signal.signal(signal.SIGTERM, lambda number, _: signal_all(number))
    while children:
        pid, status = os.wait()
        children.pop(pid)
        if code := os.waitstatus_to_exitcode(status):
            # They would wait for the one that has gone, to save with it. After a save, none leaves before all may.
            signal_all(signal.SIGKILL)
            for child in children.values():
                child.wait()
            sys.exit(code if code > 0 else 128 - code)
    return True


def is_first() -> bool:
    return _rank() == 0


def from_first(work: Callable[[], T], overrides: Mapping[str, Any]) -> T:
    """Only the first process does `work`. All get its result, or its `JobError`.

    The trainer takes over the group that is made here, so its `ddp_timeout` must be applied here too.
    """
    if _world_size() == 1:
        return work()
    import torch
    from torch import distributed

    if torch.cuda.is_available():
        torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    timeout = timedelta(seconds=overrides.get("ddp_timeout") or _DDP_TIMEOUT_SECONDS)
    distributed.init_process_group("nccl" if torch.cuda.is_available() else "gloo", timeout=timeout)
    group = distributed.new_group(backend="gloo", timeout=_PATIENCE)
    outcome: list[T | JobError] = [JobError("The first process failed.")]
    if is_first():
        try:
            outcome = [work()]
        except JobError as error:
            outcome = [error]
    distributed.broadcast_object_list(outcome, group=group)
    if isinstance(outcome[0], JobError):
        raise outcome[0]
    return outcome[0]


def _rank() -> int:
    return int(os.environ.get("RANK", "0"))


def _world_size() -> int:
    return int(os.environ.get("WORLD_SIZE", "1"))
