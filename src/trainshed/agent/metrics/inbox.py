"""Copies the lines that a job appends to TRAINSHED_METRICS_FILE, each behind its time and with secrets masked."""

import contextlib
import math
import os
import stat
import time
from collections.abc import Collection

from trainshed.agent.capped_log import append
from trainshed.agent.masking import Masker
from trainshed.agent.records import METRICS_HEADER, ReplicaFiles

_CHUNK_BYTES = 2**20
#: A job that has written so much since the last look is looked at again soon. An ordinary one costs no extra look.
_BURST_BYTES = 2**16
_BURST_REST_SECONDS = 0.01


class Inbox:
    def __init__(self, files: ReplicaFiles, secrets: Collection[str]) -> None:
        self._files = files
        self._has_secrets = bool(secrets)
        self._masker = Masker(secrets)
        self._unfinished_point = b""
        self._metrics = os.open(files.metrics, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o644)
        append(self._metrics, METRICS_HEADER)
        self._offset = 0
        #: The last bytes copied. Where they are no longer found, the file has been written anew.
        self._end = b""
        #: The longest to wait before the next `collect`.
        self.rest_seconds = math.inf

    def finish(self) -> None:
        while self.collect(final=True):
            pass
        self._record_points(self._unfinished_point + self._masker.feed(b"", final=True))
        with contextlib.suppress(OSError):
            if os.fstat(self._metrics).st_size > len(METRICS_HEADER):
                os.fsync(self._metrics)  # the end is recorded durably, and must not outlast the points in a power cut
        if self._has_secrets:  # the job's own copy is not masked
            with contextlib.suppress(OSError):
                self._files.metrics_inbox.unlink()

    def collect(self, *, final: bool = False) -> bool:
        """Copies a chunk of new, whole lines from the job's metrics file. Returns whether more may be waiting."""
        data = self._read()
        is_full = len(data) == _CHUNK_BYTES
        whole = data[: data.rfind(b"\n") + 1]
        # A last line needs no line break, and one longer than a chunk is passed on in pieces, to be reported.
        if (final and not is_full) or (is_full and not whole):
            whole = data
        self.rest_seconds = _BURST_REST_SECONDS if len(whole) >= _BURST_BYTES else self.rest_seconds * 2
        if whole:
            self._offset, self._end = self._offset + len(whole), whole[-256:]
            masked = self._unfinished_point + self._masker.feed(whole)
            # The masker may hold back the end of a line, and then its beginning waits too.
            end = len(masked) if len(masked) >= _CHUNK_BYTES and b"\n" not in masked else masked.rfind(b"\n") + 1
            self._record_points(masked[:end])
            self._unfinished_point = masked[end:]
        return is_full

    def _record_points(self, lines: bytes) -> None:
        if lines:
            stamp = b"%.3f " % time.time()
            append(self._metrics, stamp + lines.removesuffix(b"\n").replace(b"\n", b"\n" + stamp) + b"\n")

    def _read(self) -> bytes:
        # Opened anew each time, since a script may replace or truncate the file instead of appending.
        with contextlib.suppress(OSError):
            descriptor = os.open(self._files.metrics_inbox, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
            try:
                status = os.fstat(descriptor)
                if not stat.S_ISREG(status.st_mode):
                    return b""
                if os.pread(descriptor, len(self._end), self._offset - len(self._end)) != self._end:
                    self._offset, self._end = 0, b""
                if status.st_size > self._offset:
                    return os.pread(descriptor, _CHUNK_BYTES, self._offset)
            finally:
                os.close(descriptor)
        return b""
