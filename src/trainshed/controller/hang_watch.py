"""Suspects a job of hanging when it makes no progress. What its processors do counts for nothing."""

import logging
import os
import threading
from collections.abc import Sequence
from dataclasses import replace

from trainshed.backends.protocol import AttemptKey
from trainshed.controller.assess import serving_replicas
from trainshed.diagnosis.diagnose import quoted
from trainshed.diagnosis.lines import split_lines
from trainshed.jobfolder.activity import reported_bytes, saving_times
from trainshed.jobfolder.log_parts import log_end
from trainshed.services.attempts import ActiveAttempt
from trainshed.services.context import Context
from trainshed.services.hangs import Quiet, record_hang, store_quiet, store_stacks, stored_quiet
from trainshed.services.stacks import capture_stacks
from trainshed.storage.workers import in_background

logger = logging.getLogger(__name__)

#: These wait for requests, however long none comes.
_SERVING_KINDS = frozenset({"inference"})
_LOOKS_PER_TIMEOUT = 20
_LONGEST_PAUSE_SECONDS = 30.0
#: A spell is stored once it has lasted this share of the timeout, so a job that is well costs no write.
_STORED_FROM_SHARE = 0.25
#: NCCL gives up after 10 minutes, long before the usual timeout, and names only the ranks that waited.
_EARLY_STACKS_SECONDS = 450
_FULL_DISK_BYTES = 2**20
_QUOTED_REPLICAS = 4
_QUOTED_LINES = 3


class HangWatch:
    """Used from the controller's thread, where it only compares times. Each look is on a thread of its own."""

    def __init__(self, ctx: Context) -> None:
        self._ctx = ctx
        self._watches: dict[AttemptKey, _Watch] = {}
        self._closing = threading.Event()

    def attend(self, active: Sequence[ActiveAttempt]) -> None:
        self._watches = {
            attempt.key: self._watches.get(attempt.key) or _Watch(self._ctx, attempt, self._closing)
            for attempt in active
            if attempt.started_at is not None and attempt.stop_outcome is None and attempt.spec.hang_timeout
            if attempt.spec.kind not in _SERVING_KINDS
        }
        for watch in self._watches.values():
            watch.look_if_due()

    def close(self) -> None:
        self._closing.set()


class _Watch:
    def __init__(self, ctx: Context, attempt: ActiveAttempt, closing: threading.Event) -> None:
        self._ctx, self._attempt, self._key, self._closing = ctx, attempt, attempt.key, closing
        self._timeout_seconds = attempt.spec.hang_timeout.total_seconds()
        self._pause_seconds = min(self._timeout_seconds / _LOOKS_PER_TIMEOUT, _LONGEST_PAUSE_SECONDS)
        # The first look waits too, so that a short job costs nothing.
        self._looked_at = ctx.clock()
        self._thread: threading.Thread | None = None
        self._quiet: Quiet | None = None
        self._stored: Quiet | None = None
        self._with_early_stacks: Quiet | None = None
        # A role that only serves may well print while the others are stuck. Its metrics count: MPI's ranks run there.
        self._serving, folder = serving_replicas(attempt), ctx.folder(attempt.key.job_id)
        self._replicas = {name: folder.replica(self._key.number, name) for name in self._key.replicas}

    def look_if_due(self) -> None:
        now = self._ctx.clock()
        if abs(now - self._looked_at) >= self._pause_seconds and not (self._thread and self._thread.is_alive()):
            self._looked_at, self._thread = now, in_background("hang-watch", self._try_look)

    def _try_look(self) -> None:
        try:
            self._look()
        except Exception:
            if not self._closing.is_set():
                logger.exception("Could not see whether job %s hangs, and will try again", self._key.job_id)

    def _look(self) -> None:
        if self._quiet is None:
            self._quiet = self._stored = stored_quiet(self._ctx, self._key)
        if self._is_disk_full():
            # The count begins anew, or it would be suspected as soon as there is room, before it can say anything.
            if self._quiet is not None and not self._quiet.is_suspected:
                self._quiet = replace(self._quiet, since=self._ctx.clock())
            return
        earlier, quiet = self._quiet, self._present_spell(self._quiet)
        seconds = self._ctx.clock() - quiet.since
        had_stacks = earlier is not None and (
            earlier.is_suspected or quiet.since - earlier.since >= _EARLY_STACKS_SECONDS
        )
        if quiet != self._stored and (had_stacks or seconds >= self._timeout_seconds * _STORED_FROM_SHARE):
            store_quiet(self._ctx, self._key, quiet)
            self._stored = quiet
        self._quiet = quiet
        if quiet.is_suspected:
            return
        if seconds >= self._timeout_seconds:
            stacks = capture_stacks(self._ctx, self._key)
            if self._present_spell(quiet) == quiet and not self._closing.is_set():
                record_hang(self._ctx, self._key, quiet, stacks, self._last_lines())
                self._quiet = self._stored = replace(quiet, is_suspected=True)
        elif seconds >= _EARLY_STACKS_SECONDS and self._with_early_stacks != quiet:
            store_stacks(self._ctx, self._key, quiet, capture_stacks(self._ctx, self._key))
            self._with_early_stacks = self._stored = quiet

    def _present_spell(self, quiet: Quiet | None) -> Quiet:
        reported = sum(reported_bytes(files, with_output=n not in self._serving) for n, files in self._replicas.items())
        now = self._ctx.clock()
        if quiet is None or reported != quiet.reported_bytes:
            return Quiet(reported, now)
        if now - quiet.since < self._timeout_seconds and not quiet.is_suspected:
            return quiet
        # Only now, since this is the costly part.
        times = saving_times(self._ctx.folder(self._key.job_id), self._attempt.spec)
        now = self._ctx.clock()
        written_at = max((time for time in times if time <= now), default=0)
        return Quiet(reported, written_at) if written_at > quiet.since else quiet

    def _is_disk_full(self) -> bool:
        """No log can grow then, however well the job is."""
        disk = os.statvfs(self._ctx.folder(self._key.job_id).path)
        return disk.f_bavail * disk.f_frsize < _FULL_DISK_BYTES and disk.f_blocks > 0

    def _last_lines(self) -> list[str]:
        names = [name for name in self._replicas if name not in self._serving][:_QUOTED_REPLICAS]
        ends = {name: log_end(self._replicas[name].model_log, 2**12) for name in names}
        quotes = (quoted(name, split_lines(end.decode(errors="replace"))) for name, end in ends.items())
        return [line for lines in quotes for line in lines[-_QUOTED_LINES:]]
