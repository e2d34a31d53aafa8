"""A transfer's progress, as events of its job."""

import logging
import time

from trainshed.services.attempts import note_progress
from trainshed.services.context import Context
from trainshed.spec.units import describe_size

logger = logging.getLogger(__name__)

_FIRST_PAUSE_SECONDS = 3.0
_LONGEST_PAUSE_SECONDS = 120.0


class Narrator:
    def __init__(self, ctx: Context, job_id: str) -> None:
        self._ctx, self._job_id = ctx, job_id
        self._pause_seconds, self._last = _FIRST_PAUSE_SECONDS, time.monotonic()

    def say(self, message: str) -> None:
        self._last = time.monotonic()
        try:
            note_progress(self._ctx, self._job_id, message)
        except Exception:  # such as a full disk, which must not end the transfer
            logger.exception("Could not record an event of job %s", self._job_id)

    def progress(self, verb: str, done_bytes: int, total_bytes: int) -> None:
        """Ever more rarely, so that a long transfer does not bury the other events."""
        if time.monotonic() > self._last + self._pause_seconds:
            self._pause_seconds = min(self._pause_seconds * 1.5, _LONGEST_PAUSE_SECONDS)
            share = done_bytes * 100 // max(total_bytes, 1)
            self.say(f"{verb} {describe_size(done_bytes)} of {describe_size(total_bytes)} ({share}%).")
