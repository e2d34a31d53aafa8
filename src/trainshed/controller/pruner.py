"""Applies a training job's `keep_checkpoints`: now and then while it runs, and once more before its last upload."""

import logging
import threading
import time

from trainshed.backends.protocol import AttemptKey
from trainshed.services.attempts import ActiveAttempt
from trainshed.services.checkpoints import remove_surplus
from trainshed.services.context import Context
from trainshed.spec.errors import TrainshedError
from trainshed.spec.training import TrainingSpec
from trainshed.storage.workers import in_background

logger = logging.getLogger(__name__)

_PAUSE_SECONDS = 2.0
#: The pause is this many times what a round took, at least.
_IDLE_RATIO = 100
_LONGEST_PAUSE_SECONDS = 60.0


class Pruner:
    """Used from the controller's thread only. A fine-tune's engine removes its own checkpoints."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._rounds: dict[AttemptKey, _Rounds] = {}

    def attend(self, attempt: ActiveAttempt) -> None:
        keep = attempt.spec.keep_checkpoints if isinstance(attempt.spec, TrainingSpec) else None
        if keep is not None and attempt.key not in self._rounds:
            self._rounds[attempt.key] = _Rounds(self._ctx, attempt.key.job_id, keep)

    def finish(self, attempt: ActiveAttempt) -> bool:
        """For an attempt whose processes are gone. False while it must wait, lest files vanish under the upload."""
        self.attend(attempt)
        if (rounds := self._rounds.get(attempt.key)) is None:
            return True
        rounds.job_is_over.set()
        return rounds.is_done

    def forget(self, key: AttemptKey) -> None:
        self._rounds.pop(key, None)

    def close(self) -> None:
        for rounds in self._rounds.values():
            rounds.is_done = True
            rounds.job_is_over.set()


class _Rounds:
    def __init__(self, ctx: Context, job_id: str, keep: int) -> None:
        self._ctx, self._job_id, self._keep = ctx, job_id, keep
        self.job_is_over, self.is_done = threading.Event(), False
        self._has_failed = False
        in_background("pruner", self._run)

    def _run(self) -> None:
        pause_seconds = _PAUSE_SECONDS
        while not self.job_is_over.wait(pause_seconds):
            began = time.thread_time()
            self._prune(is_running=True)
            pause_seconds = max(_PAUSE_SECONDS, min(_IDLE_RATIO * (time.thread_time() - began), _LONGEST_PAUSE_SECONDS))
        if not self.is_done:
            self._prune(is_running=False)
            self.is_done = True
            self._ctx.wake()

    def _prune(self, *, is_running: bool) -> None:
        try:
            remove_surplus(self._ctx, self._job_id, self._keep, is_running=is_running)
        except Exception as error:
            if not self._has_failed:
                unexpected = not isinstance(error, TrainshedError)
                logger.warning("Old checkpoints of job %s stay: %s", self._job_id, error, exc_info=unexpected)
            self._has_failed = True
