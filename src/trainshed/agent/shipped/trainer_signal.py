"""Holds SIGTERM back until all the processes of a training have saved at one step."""

from __future__ import annotations

import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Any, NoReturn

import torch
from torch.utils.data._utils import signal_handling

from .trainer_patches import around


def any_process(args: Any, *flags: bool) -> list[bool]:
    """For each flag, whether any process has it. All of them must call this, so it is also where they meet."""
    if args.world_size == 1 or not torch.distributed.is_initialized():
        return list(flags)
    shared = torch.tensor([*flags, False], dtype=torch.int32, device=args.device)
    torch.distributed.all_reduce(shared, torch.distributed.ReduceOp.MAX)
    return [bool(flag) for flag in shared.tolist()[:-1]]


class StopSignal:
    def __init__(self) -> None:
        self.has_come = False
        self._is_held = False
        self._usual: Any = signal.SIG_DFL
        os.register_at_fork(after_in_child=self._restore)

    def hold(self) -> None:
        """Not before the first step: until then there is nothing to save, and the signal may end the process."""
        if not self._is_held and threading.current_thread() is threading.main_thread():
            self._usual, self._is_held = signal.signal(signal.SIGTERM, self._note) or signal.SIG_DFL, True

    def release(self) -> None:
        """From here on the process takes the signal as it would have without us, also one that has come already."""
        self._restore()
        if self.has_come:
            self.has_come = False
            _flush()
            signal.raise_signal(signal.SIGTERM)

    def leave(self) -> NoReturn:
        """By the signal, not by an exception, so that no `except` or `finally` can go on as if training were over."""
        with suppress(BaseException):
            self.has_come = True
            self.release()
        _flush()
        os._exit(128 + signal.SIGTERM)

    def _note(self, number: int, frame: object) -> None:
        self.has_come = True

    def _restore(self) -> None:
        if self._is_held:
            self._is_held = False
            signal.signal(signal.SIGTERM, self._usual)


def sparing_loader_workers() -> AbstractContextManager[None]:
    """A launcher signals a whole process group, and a data loader fails as soon as one of its workers dies."""
    return around(signal_handling, "_set_worker_signal_handlers", _obey_only_the_parent)


def _obey_only_the_parent(usual: Callable[[], None]) -> None:
    parent = os.getppid()

    def wait() -> None:
        while signal.sigwaitinfo({signal.SIGTERM}).si_pid != parent and os.getppid() == parent:
            pass
        os._exit(0)

    signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTERM})
    usual()
    threading.Thread(target=wait, daemon=True).start()


def _flush() -> None:
    for stream in (sys.stdout, sys.stderr):
        with suppress(Exception):
            stream.flush()
